# Generated from crates/validate. To bring it up to date:
#   MIZZEN_REGENERATE=1 cargo test -p mizzen-validate chart
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: destinationrules.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: DestinationRule
    plural: destinationrules
    singular: destinationrule
    shortNames: [dr]
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Host, type: string, jsonPath: .spec.host}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [host]
            properties:
              host: {type: string}
              trafficPolicy:
                type: object
                properties:
                  loadBalancer:
                    type: object
                    properties:
                      simple: {type: string, enum: [UNSPECIFIED, LEAST_CONN, RANDOM, PASSTHROUGH, ROUND_ROBIN, LEAST_REQUEST]}
                      consistentHash:
                        type: object
                        properties:
                          httpHeaderName: {type: string}
                          httpCookie:
                            type: object
                            required: [name]
                            properties:
                              name: {type: string}
                              path: {type: string}
                              ttl: {type: string}
                              attributes:
                                type: array
                                items:
                                  type: object
                                  required: [name]
                                  properties:
                                    name: {type: string}
                                    value: {type: string}
                          useSourceIp: {type: boolean}
                          httpQueryParameterName: {type: string}
                          ringHash:
                            type: object
                            properties:
                              minimumRingSize: {type: integer, minimum: 0}
                          maglev:
                            type: object
                            properties:
                              tableSize: {type: integer, minimum: 0}
                          minimumRingSize: {type: integer, minimum: 0}
                      localityLbSetting:
                        type: object
                        properties:
                          distribute:
                            type: array
                            items:
                              type: object
                              properties:
                                from: {type: string}
                                to:
                                  type: object
                                  additionalProperties: {type: integer, minimum: 0, maximum: 4294967295}
                          failover:
                            type: array
                            items:
                              type: object
                              properties:
                                from: {type: string}
                                to: {type: string}
                          failoverPriority:
                            type: array
                            items: {type: string}
                          enabled: {type: boolean, nullable: true}
                      warmupDurationSecs: {type: string}
                      warmup:
                        type: object
                        required: [duration]
                        properties:
                          duration: {type: string}
                          minimumPercent: {type: number, minimum: 0, maximum: 100, nullable: true}
                          aggression: {type: number, minimum: 0, nullable: true}
                  connectionPool:
                    type: object
                    properties:
                      tcp:
                        type: object
                        properties:
                          maxConnections: {type: integer, format: int32}
                          connectTimeout: {type: string}
                          tcpKeepalive:
                            type: object
                            properties:
                              probes: {type: integer, minimum: 0, maximum: 4294967295}
                              time: {type: string}
                              interval: {type: string}
                          maxConnectionDuration: {type: string}
                          idleTimeout: {type: string}
                      http:
                        type: object
                        properties:
                          http1MaxPendingRequests: {type: integer, format: int32}
                          http2MaxRequests: {type: integer, format: int32}
                          maxRequestsPerConnection: {type: integer, format: int32}
                          maxRetries: {type: integer, format: int32}
                          idleTimeout: {type: string}
                          h2UpgradePolicy: {type: string, enum: [DEFAULT, DO_NOT_UPGRADE, UPGRADE]}
                          useClientProtocol: {type: boolean}
                          maxConcurrentStreams: {type: integer, format: int32}
                  outlierDetection:
                    type: object
                    properties:
                      consecutiveErrors: {type: integer, format: int32}
                      splitExternalLocalOriginErrors: {type: boolean}
                      consecutiveLocalOriginFailures: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                      consecutiveGatewayErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                      consecutive5xxErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                      interval: {type: string}
                      baseEjectionTime: {type: string}
                      maxEjectionPercent: {type: integer, format: int32}
                      minHealthPercent: {type: integer, format: int32}
                  tls:
                    type: object
                    properties:
                      mode: {type: string, enum: [DISABLE, SIMPLE, MUTUAL, ISTIO_MUTUAL]}
                      clientCertificate: {type: string}
                      privateKey: {type: string}
                      caCertificates: {type: string}
                      credentialName: {type: string}
                      subjectAltNames:
                        type: array
                        items: {type: string}
                      sni: {type: string}
                      insecureSkipVerify: {type: boolean, nullable: true}
                      caCrl: {type: string}
                  portLevelSettings:
                    type: array
                    maxItems: 4096
                    items:
                      type: object
                      properties:
                        port:
                          type: object
                          properties:
                            number: {type: integer, minimum: 0, maximum: 4294967295}
                        loadBalancer:
                          type: object
                          properties:
                            simple: {type: string, enum: [UNSPECIFIED, LEAST_CONN, RANDOM, PASSTHROUGH, ROUND_ROBIN, LEAST_REQUEST]}
                            consistentHash:
                              type: object
                              properties:
                                httpHeaderName: {type: string}
                                httpCookie:
                                  type: object
                                  required: [name]
                                  properties:
                                    name: {type: string}
                                    path: {type: string}
                                    ttl: {type: string}
                                    attributes:
                                      type: array
                                      items:
                                        type: object
                                        required: [name]
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                useSourceIp: {type: boolean}
                                httpQueryParameterName: {type: string}
                                ringHash:
                                  type: object
                                  properties:
                                    minimumRingSize: {type: integer, minimum: 0}
                                maglev:
                                  type: object
                                  properties:
                                    tableSize: {type: integer, minimum: 0}
                                minimumRingSize: {type: integer, minimum: 0}
                            localityLbSetting:
                              type: object
                              properties:
                                distribute:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      from: {type: string}
                                      to:
                                        type: object
                                        additionalProperties: {type: integer, minimum: 0, maximum: 4294967295}
                                failover:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      from: {type: string}
                                      to: {type: string}
                                failoverPriority:
                                  type: array
                                  items: {type: string}
                                enabled: {type: boolean, nullable: true}
                            warmupDurationSecs: {type: string}
                            warmup:
                              type: object
                              required: [duration]
                              properties:
                                duration: {type: string}
                                minimumPercent: {type: number, minimum: 0, maximum: 100, nullable: true}
                                aggression: {type: number, minimum: 0, nullable: true}
                        connectionPool:
                          type: object
                          properties:
                            tcp:
                              type: object
                              properties:
                                maxConnections: {type: integer, format: int32}
                                connectTimeout: {type: string}
                                tcpKeepalive:
                                  type: object
                                  properties:
                                    probes: {type: integer, minimum: 0, maximum: 4294967295}
                                    time: {type: string}
                                    interval: {type: string}
                                maxConnectionDuration: {type: string}
                                idleTimeout: {type: string}
                            http:
                              type: object
                              properties:
                                http1MaxPendingRequests: {type: integer, format: int32}
                                http2MaxRequests: {type: integer, format: int32}
                                maxRequestsPerConnection: {type: integer, format: int32}
                                maxRetries: {type: integer, format: int32}
                                idleTimeout: {type: string}
                                h2UpgradePolicy: {type: string, enum: [DEFAULT, DO_NOT_UPGRADE, UPGRADE]}
                                useClientProtocol: {type: boolean}
                                maxConcurrentStreams: {type: integer, format: int32}
                        outlierDetection:
                          type: object
                          properties:
                            consecutiveErrors: {type: integer, format: int32}
                            splitExternalLocalOriginErrors: {type: boolean}
                            consecutiveLocalOriginFailures: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                            consecutiveGatewayErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                            consecutive5xxErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                            interval: {type: string}
                            baseEjectionTime: {type: string}
                            maxEjectionPercent: {type: integer, format: int32}
                            minHealthPercent: {type: integer, format: int32}
                        tls:
                          type: object
                          properties:
                            mode: {type: string, enum: [DISABLE, SIMPLE, MUTUAL, ISTIO_MUTUAL]}
                            clientCertificate: {type: string}
                            privateKey: {type: string}
                            caCertificates: {type: string}
                            credentialName: {type: string}
                            subjectAltNames:
                              type: array
                              items: {type: string}
                            sni: {type: string}
                            insecureSkipVerify: {type: boolean, nullable: true}
                            caCrl: {type: string}
                  tunnel:
                    type: object
                    required: [targetHost, targetPort]
                    properties:
                      protocol: {type: string}
                      targetHost: {type: string}
                      targetPort: {type: integer, minimum: 0, maximum: 4294967295}
                  proxyProtocol:
                    type: object
                    properties:
                      version: {type: string, enum: [V1, V2]}
                  retryBudget:
                    type: object
                    properties:
                      percent: {type: number, minimum: 0, maximum: 100, nullable: true}
                      minRetryConcurrency: {type: integer, minimum: 0, maximum: 4294967295}
              subsets:
                type: array
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    labels:
                      type: object
                      additionalProperties: {type: string}
                    trafficPolicy:
                      type: object
                      properties:
                        loadBalancer:
                          type: object
                          properties:
                            simple: {type: string, enum: [UNSPECIFIED, LEAST_CONN, RANDOM, PASSTHROUGH, ROUND_ROBIN, LEAST_REQUEST]}
                            consistentHash:
                              type: object
                              properties:
                                httpHeaderName: {type: string}
                                httpCookie:
                                  type: object
                                  required: [name]
                                  properties:
                                    name: {type: string}
                                    path: {type: string}
                                    ttl: {type: string}
                                    attributes:
                                      type: array
                                      items:
                                        type: object
                                        required: [name]
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                useSourceIp: {type: boolean}
                                httpQueryParameterName: {type: string}
                                ringHash:
                                  type: object
                                  properties:
                                    minimumRingSize: {type: integer, minimum: 0}
                                maglev:
                                  type: object
                                  properties:
                                    tableSize: {type: integer, minimum: 0}
                                minimumRingSize: {type: integer, minimum: 0}
                            localityLbSetting:
                              type: object
                              properties:
                                distribute:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      from: {type: string}
                                      to:
                                        type: object
                                        additionalProperties: {type: integer, minimum: 0, maximum: 4294967295}
                                failover:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      from: {type: string}
                                      to: {type: string}
                                failoverPriority:
                                  type: array
                                  items: {type: string}
                                enabled: {type: boolean, nullable: true}
                            warmupDurationSecs: {type: string}
                            warmup:
                              type: object
                              required: [duration]
                              properties:
                                duration: {type: string}
                                minimumPercent: {type: number, minimum: 0, maximum: 100, nullable: true}
                                aggression: {type: number, minimum: 0, nullable: true}
                        connectionPool:
                          type: object
                          properties:
                            tcp:
                              type: object
                              properties:
                                maxConnections: {type: integer, format: int32}
                                connectTimeout: {type: string}
                                tcpKeepalive:
                                  type: object
                                  properties:
                                    probes: {type: integer, minimum: 0, maximum: 4294967295}
                                    time: {type: string}
                                    interval: {type: string}
                                maxConnectionDuration: {type: string}
                                idleTimeout: {type: string}
                            http:
                              type: object
                              properties:
                                http1MaxPendingRequests: {type: integer, format: int32}
                                http2MaxRequests: {type: integer, format: int32}
                                maxRequestsPerConnection: {type: integer, format: int32}
                                maxRetries: {type: integer, format: int32}
                                idleTimeout: {type: string}
                                h2UpgradePolicy: {type: string, enum: [DEFAULT, DO_NOT_UPGRADE, UPGRADE]}
                                useClientProtocol: {type: boolean}
                                maxConcurrentStreams: {type: integer, format: int32}
                        outlierDetection:
                          type: object
                          properties:
                            consecutiveErrors: {type: integer, format: int32}
                            splitExternalLocalOriginErrors: {type: boolean}
                            consecutiveLocalOriginFailures: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                            consecutiveGatewayErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                            consecutive5xxErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                            interval: {type: string}
                            baseEjectionTime: {type: string}
                            maxEjectionPercent: {type: integer, format: int32}
                            minHealthPercent: {type: integer, format: int32}
                        tls:
                          type: object
                          properties:
                            mode: {type: string, enum: [DISABLE, SIMPLE, MUTUAL, ISTIO_MUTUAL]}
                            clientCertificate: {type: string}
                            privateKey: {type: string}
                            caCertificates: {type: string}
                            credentialName: {type: string}
                            subjectAltNames:
                              type: array
                              items: {type: string}
                            sni: {type: string}
                            insecureSkipVerify: {type: boolean, nullable: true}
                            caCrl: {type: string}
                        portLevelSettings:
                          type: array
                          maxItems: 4096
                          items:
                            type: object
                            properties:
                              port:
                                type: object
                                properties:
                                  number: {type: integer, minimum: 0, maximum: 4294967295}
                              loadBalancer:
                                type: object
                                properties:
                                  simple: {type: string, enum: [UNSPECIFIED, LEAST_CONN, RANDOM, PASSTHROUGH, ROUND_ROBIN, LEAST_REQUEST]}
                                  consistentHash:
                                    type: object
                                    properties:
                                      httpHeaderName: {type: string}
                                      httpCookie:
                                        type: object
                                        required: [name]
                                        properties:
                                          name: {type: string}
                                          path: {type: string}
                                          ttl: {type: string}
                                          attributes:
                                            type: array
                                            items:
                                              type: object
                                              required: [name]
                                              properties:
                                                name: {type: string}
                                                value: {type: string}
                                      useSourceIp: {type: boolean}
                                      httpQueryParameterName: {type: string}
                                      ringHash:
                                        type: object
                                        properties:
                                          minimumRingSize: {type: integer, minimum: 0}
                                      maglev:
                                        type: object
                                        properties:
                                          tableSize: {type: integer, minimum: 0}
                                      minimumRingSize: {type: integer, minimum: 0}
                                  localityLbSetting:
                                    type: object
                                    properties:
                                      distribute:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            from: {type: string}
                                            to:
                                              type: object
                                              additionalProperties: {type: integer, minimum: 0, maximum: 4294967295}
                                      failover:
                                        type: array
                                        items:
                                          type: object
                                          properties:
                                            from: {type: string}
                                            to: {type: string}
                                      failoverPriority:
                                        type: array
                                        items: {type: string}
                                      enabled: {type: boolean, nullable: true}
                                  warmupDurationSecs: {type: string}
                                  warmup:
                                    type: object
                                    required: [duration]
                                    properties:
                                      duration: {type: string}
                                      minimumPercent: {type: number, minimum: 0, maximum: 100, nullable: true}
                                      aggression: {type: number, minimum: 0, nullable: true}
                              connectionPool:
                                type: object
                                properties:
                                  tcp:
                                    type: object
                                    properties:
                                      maxConnections: {type: integer, format: int32}
                                      connectTimeout: {type: string}
                                      tcpKeepalive:
                                        type: object
                                        properties:
                                          probes: {type: integer, minimum: 0, maximum: 4294967295}
                                          time: {type: string}
                                          interval: {type: string}
                                      maxConnectionDuration: {type: string}
                                      idleTimeout: {type: string}
                                  http:
                                    type: object
                                    properties:
                                      http1MaxPendingRequests: {type: integer, format: int32}
                                      http2MaxRequests: {type: integer, format: int32}
                                      maxRequestsPerConnection: {type: integer, format: int32}
                                      maxRetries: {type: integer, format: int32}
                                      idleTimeout: {type: string}
                                      h2UpgradePolicy: {type: string, enum: [DEFAULT, DO_NOT_UPGRADE, UPGRADE]}
                                      useClientProtocol: {type: boolean}
                                      maxConcurrentStreams: {type: integer, format: int32}
                              outlierDetection:
                                type: object
                                properties:
                                  consecutiveErrors: {type: integer, format: int32}
                                  splitExternalLocalOriginErrors: {type: boolean}
                                  consecutiveLocalOriginFailures: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                                  consecutiveGatewayErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                                  consecutive5xxErrors: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                                  interval: {type: string}
                                  baseEjectionTime: {type: string}
                                  maxEjectionPercent: {type: integer, format: int32}
                                  minHealthPercent: {type: integer, format: int32}
                              tls:
                                type: object
                                properties:
                                  mode: {type: string, enum: [DISABLE, SIMPLE, MUTUAL, ISTIO_MUTUAL]}
                                  clientCertificate: {type: string}
                                  privateKey: {type: string}
                                  caCertificates: {type: string}
                                  credentialName: {type: string}
                                  subjectAltNames:
                                    type: array
                                    items: {type: string}
                                  sni: {type: string}
                                  insecureSkipVerify: {type: boolean, nullable: true}
                                  caCrl: {type: string}
                        tunnel:
                          type: object
                          required: [targetHost, targetPort]
                          properties:
                            protocol: {type: string}
                            targetHost: {type: string}
                            targetPort: {type: integer, minimum: 0, maximum: 4294967295}
                        proxyProtocol:
                          type: object
                          properties:
                            version: {type: string, enum: [V1, V2]}
                        retryBudget:
                          type: object
                          properties:
                            percent: {type: number, minimum: 0, maximum: 100, nullable: true}
                            minRetryConcurrency: {type: integer, minimum: 0, maximum: 4294967295}
              exportTo:
                type: array
                items: {type: string}
              workloadSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Host, type: string, jsonPath: .spec.host}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
  - name: v1alpha3
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Host, type: string, jsonPath: .spec.host}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: envoyfilters.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: EnvoyFilter
    plural: envoyfilters
    singular: envoyfilter
    shortNames: []
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1alpha3
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              workloadSelector:
                type: object
                properties:
                  labels:
                    type: object
                    maxProperties: 256
                    additionalProperties: {type: string, maxLength: 63}
              targetRefs:
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [kind, name]
                  properties:
                    group: {type: string, maxLength: 253}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 253}
                    namespace: {type: string}
              configPatches:
                type: array
                items:
                  type: object
                  properties:
                    applyTo: {type: string, enum: [INVALID, LISTENER, FILTER_CHAIN, NETWORK_FILTER, HTTP_FILTER, ROUTE_CONFIGURATION, VIRTUAL_HOST, HTTP_ROUTE, CLUSTER, EXTENSION_CONFIG, BOOTSTRAP, LISTENER_FILTER]}
                    match:
                      type: object
                      properties:
                        context: {type: string, enum: [ANY, SIDECAR_INBOUND, SIDECAR_OUTBOUND, GATEWAY, WAYPOINT]}
                        proxy:
                          type: object
                          properties:
                            proxyVersion: {type: string}
                            metadata:
                              type: object
                              additionalProperties: {type: string}
                        listener:
                          type: object
                          properties:
                            portNumber: {type: integer, minimum: 0, maximum: 4294967295}
                            portName: {type: string}
                            filterChain:
                              type: object
                              properties:
                                name: {type: string}
                                sni: {type: string}
                                transportProtocol: {type: string}
                                applicationProtocols: {type: string}
                                filter:
                                  type: object
                                  properties:
                                    name: {type: string}
                                    subFilter:
                                      type: object
                                      properties:
                                        name: {type: string}
                                destinationPort: {type: integer, minimum: 0, maximum: 4294967295}
                            listenerFilter: {type: string}
                            name: {type: string}
                        routeConfiguration:
                          type: object
                          properties:
                            portNumber: {type: integer, minimum: 0, maximum: 4294967295}
                            portName: {type: string}
                            gateway: {type: string}
                            vhost:
                              type: object
                              properties:
                                name: {type: string}
                                domainName: {type: string}
                                route:
                                  type: object
                                  properties:
                                    name: {type: string}
                                    action: {type: string, enum: [ANY, ROUTE, REDIRECT, DIRECT_RESPONSE]}
                            name: {type: string}
                        cluster:
                          type: object
                          properties:
                            portNumber: {type: integer, minimum: 0, maximum: 4294967295}
                            service: {type: string}
                            subset: {type: string}
                            name: {type: string}
                        waypoint:
                          type: object
                          properties:
                            portNumber: {type: integer, minimum: 0, maximum: 4294967295}
                            filter:
                              type: object
                              properties:
                                name: {type: string}
                                subFilter:
                                  type: object
                                  properties:
                                    name: {type: string}
                            route:
                              type: object
                              properties:
                                name: {type: string}
                    patch:
                      type: object
                      properties:
                        operation: {type: string, enum: [INVALID, MERGE, ADD, REMOVE, INSERT_BEFORE, INSERT_AFTER, INSERT_FIRST, REPLACE]}
                        value: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        filterClass: {type: string, enum: [UNSPECIFIED, AUTHN, AUTHZ, STATS]}
              priority: {type: integer, format: int32}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gateways.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: Gateway
    plural: gateways
    singular: gateway
    shortNames: [gw]
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              servers:
                type: array
                items:
                  type: object
                  required: [port, hosts]
                  properties:
                    name: {type: string}
                    port:
                      type: object
                      required: [number, protocol, name]
                      properties:
                        number: {type: integer, minimum: 0, maximum: 4294967295}
                        protocol: {type: string}
                        name: {type: string}
                        targetPort: {type: integer, minimum: 0, maximum: 4294967295}
                    bind: {type: string}
                    hosts:
                      type: array
                      items: {type: string}
                    tls:
                      type: object
                      properties:
                        httpsRedirect: {type: boolean}
                        mode: {type: string, enum: [PASSTHROUGH, SIMPLE, MUTUAL, AUTO_PASSTHROUGH, ISTIO_MUTUAL, OPTIONAL_MUTUAL]}
                        serverCertificate: {type: string}
                        privateKey: {type: string}
                        caCertificates: {type: string}
                        caCrl: {type: string}
                        credentialName: {type: string}
                        credentialNames:
                          type: array
                          minItems: 1
                          maxItems: 2
                          items: {type: string}
                        caCertCredentialName: {type: string}
                        tlsCertificates:
                          type: array
                          minItems: 1
                          maxItems: 2
                          items:
                            type: object
                            properties:
                              serverCertificate: {type: string}
                              privateKey: {type: string}
                              caCertificates: {type: string}
                        subjectAltNames:
                          type: array
                          items: {type: string}
                        verifyCertificateSpki:
                          type: array
                          items: {type: string}
                        verifyCertificateHash:
                          type: array
                          items: {type: string}
                        minProtocolVersion: {type: string, enum: [TLS_AUTO, TLSV1_0, TLSV1_1, TLSV1_2, TLSV1_3]}
                        maxProtocolVersion: {type: string, enum: [TLS_AUTO, TLSV1_0, TLSV1_1, TLSV1_2, TLSV1_3]}
                        cipherSuites:
                          type: array
                          items: {type: string}
                    defaultEndpoint: {type: string}
              selector:
                type: object
                additionalProperties: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    schema: *schema
  - name: v1alpha3
    served: true
    storage: false
    subresources: {status: {}}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxyconfigs.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: ProxyConfig
    plural: proxyconfigs
    singular: proxyconfig
    shortNames: []
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
              concurrency: {type: integer, format: int32, minimum: 0, nullable: true}
              environmentVariables:
                type: object
                additionalProperties: {type: string, maxLength: 2048}
              image:
                type: object
                properties:
                  imageType: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceentries.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: ServiceEntry
    plural: serviceentries
    singular: serviceentry
    shortNames: [se]
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Hosts, type: string, jsonPath: .spec.hosts}
    - {name: Location, type: string, jsonPath: .spec.location}
    - {name: Resolution, type: string, jsonPath: .spec.resolution}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [hosts]
            properties:
              hosts:
                type: array
                minItems: 1
                maxItems: 256
                items: {type: string}
              addresses:
                type: array
                maxItems: 256
                items: {type: string, maxLength: 64}
              ports:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                maxItems: 256
                items:
                  type: object
                  required: [number, name]
                  properties:
                    number: {type: integer, minimum: 0, maximum: 4294967295}
                    protocol: {type: string, maxLength: 256}
                    name: {type: string, maxLength: 256}
                    targetPort: {type: integer, minimum: 0, maximum: 4294967295}
              location: {type: string, enum: [MESH_EXTERNAL, MESH_INTERNAL]}
              resolution: {type: string, enum: [NONE, STATIC, DNS, DNS_ROUND_ROBIN, DYNAMIC_DNS]}
              endpoints:
                type: array
                maxItems: 4096
                items:
                  type: object
                  properties:
                    address: {type: string, maxLength: 256}
                    ports:
                      type: object
                      maxProperties: 128
                      additionalProperties: {type: integer, minimum: 0, maximum: 4294967295}
                    labels:
                      type: object
                      maxProperties: 256
                      additionalProperties: {type: string}
                    network: {type: string, maxLength: 2048}
                    locality: {type: string, maxLength: 2048}
                    weight: {type: integer, minimum: 0, maximum: 4294967295}
                    serviceAccount: {type: string, maxLength: 253}
              workloadSelector:
                type: object
                properties:
                  labels:
                    type: object
                    maxProperties: 256
                    additionalProperties: {type: string, maxLength: 63}
              exportTo:
                type: array
                items: {type: string}
              subjectAltNames:
                type: array
                items: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Hosts, type: string, jsonPath: .spec.hosts}
    - {name: Location, type: string, jsonPath: .spec.location}
    - {name: Resolution, type: string, jsonPath: .spec.resolution}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
  - name: v1alpha3
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Hosts, type: string, jsonPath: .spec.hosts}
    - {name: Location, type: string, jsonPath: .spec.location}
    - {name: Resolution, type: string, jsonPath: .spec.resolution}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sidecars.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: Sidecar
    plural: sidecars
    singular: sidecar
    shortNames: []
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              workloadSelector:
                type: object
                properties:
                  labels:
                    type: object
                    maxProperties: 256
                    additionalProperties: {type: string, maxLength: 63}
              ingress:
                type: array
                items:
                  type: object
                  required: [port]
                  properties:
                    port:
                      type: object
                      properties:
                        number: {type: integer, minimum: 0, maximum: 4294967295}
                        protocol: {type: string}
                        name: {type: string}
                        targetPort: {type: integer, minimum: 0, maximum: 4294967295}
                    bind: {type: string}
                    captureMode: {type: string, enum: [DEFAULT, IPTABLES, NONE]}
                    defaultEndpoint: {type: string}
                    tls:
                      type: object
                      properties:
                        httpsRedirect: {type: boolean}
                        mode: {type: string, enum: [PASSTHROUGH, SIMPLE, MUTUAL, AUTO_PASSTHROUGH, ISTIO_MUTUAL, OPTIONAL_MUTUAL]}
                        serverCertificate: {type: string}
                        privateKey: {type: string}
                        caCertificates: {type: string}
                        caCrl: {type: string}
                        credentialName: {type: string}
                        credentialNames:
                          type: array
                          minItems: 1
                          maxItems: 2
                          items: {type: string}
                        caCertCredentialName: {type: string}
                        tlsCertificates:
                          type: array
                          minItems: 1
                          maxItems: 2
                          items:
                            type: object
                            properties:
                              serverCertificate: {type: string}
                              privateKey: {type: string}
                              caCertificates: {type: string}
                        subjectAltNames:
                          type: array
                          items: {type: string}
                        verifyCertificateSpki:
                          type: array
                          items: {type: string}
                        verifyCertificateHash:
                          type: array
                          items: {type: string}
                        minProtocolVersion: {type: string, enum: [TLS_AUTO, TLSV1_0, TLSV1_1, TLSV1_2, TLSV1_3]}
                        maxProtocolVersion: {type: string, enum: [TLS_AUTO, TLSV1_0, TLSV1_1, TLSV1_2, TLSV1_3]}
                        cipherSuites:
                          type: array
                          items: {type: string}
                    connectionPool:
                      type: object
                      properties:
                        tcp:
                          type: object
                          properties:
                            maxConnections: {type: integer, format: int32}
                            connectTimeout: {type: string}
                            tcpKeepalive:
                              type: object
                              properties:
                                probes: {type: integer, minimum: 0, maximum: 4294967295}
                                time: {type: string}
                                interval: {type: string}
                            maxConnectionDuration: {type: string}
                            idleTimeout: {type: string}
                        http:
                          type: object
                          properties:
                            http1MaxPendingRequests: {type: integer, format: int32}
                            http2MaxRequests: {type: integer, format: int32}
                            maxRequestsPerConnection: {type: integer, format: int32}
                            maxRetries: {type: integer, format: int32}
                            idleTimeout: {type: string}
                            h2UpgradePolicy: {type: string, enum: [DEFAULT, DO_NOT_UPGRADE, UPGRADE]}
                            useClientProtocol: {type: boolean}
                            maxConcurrentStreams: {type: integer, format: int32}
              egress:
                type: array
                items:
                  type: object
                  required: [hosts]
                  properties:
                    port:
                      type: object
                      properties:
                        number: {type: integer, minimum: 0, maximum: 4294967295}
                        protocol: {type: string}
                        name: {type: string}
                        targetPort: {type: integer, minimum: 0, maximum: 4294967295}
                    bind: {type: string}
                    captureMode: {type: string, enum: [DEFAULT, IPTABLES, NONE]}
                    hosts:
                      type: array
                      items: {type: string}
              inboundConnectionPool:
                type: object
                properties:
                  tcp:
                    type: object
                    properties:
                      maxConnections: {type: integer, format: int32}
                      connectTimeout: {type: string}
                      tcpKeepalive:
                        type: object
                        properties:
                          probes: {type: integer, minimum: 0, maximum: 4294967295}
                          time: {type: string}
                          interval: {type: string}
                      maxConnectionDuration: {type: string}
                      idleTimeout: {type: string}
                  http:
                    type: object
                    properties:
                      http1MaxPendingRequests: {type: integer, format: int32}
                      http2MaxRequests: {type: integer, format: int32}
                      maxRequestsPerConnection: {type: integer, format: int32}
                      maxRetries: {type: integer, format: int32}
                      idleTimeout: {type: string}
                      h2UpgradePolicy: {type: string, enum: [DEFAULT, DO_NOT_UPGRADE, UPGRADE]}
                      useClientProtocol: {type: boolean}
                      maxConcurrentStreams: {type: integer, format: int32}
              outboundTrafficPolicy:
                type: object
                properties:
                  mode: {type: string, enum: [REGISTRY_ONLY, ALLOW_ANY]}
                  egressProxy:
                    type: object
                    required: [host]
                    properties:
                      host: {type: string}
                      subset: {type: string}
                      port:
                        type: object
                        properties:
                          number: {type: integer, minimum: 0, maximum: 4294967295}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    schema: *schema
  - name: v1alpha3
    served: true
    storage: false
    subresources: {status: {}}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualservices.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: VirtualService
    plural: virtualservices
    singular: virtualservice
    shortNames: [vs]
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Gateways, type: string, jsonPath: .spec.gateways}
    - {name: Hosts, type: string, jsonPath: .spec.hosts}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              hosts:
                type: array
                items: {type: string}
              gateways:
                type: array
                items: {type: string}
              http:
                type: array
                items:
                  type: object
                  properties:
                    name: {type: string}
                    match:
                      type: array
                      items:
                        type: object
                        properties:
                          name: {type: string}
                          uri:
                            type: object
                            properties:
                              exact: {type: string}
                              prefix: {type: string}
                              regex: {type: string}
                          ignoreUriCase: {type: boolean}
                          scheme:
                            type: object
                            properties:
                              exact: {type: string}
                              prefix: {type: string}
                              regex: {type: string}
                          method:
                            type: object
                            properties:
                              exact: {type: string}
                              prefix: {type: string}
                              regex: {type: string}
                          authority:
                            type: object
                            properties:
                              exact: {type: string}
                              prefix: {type: string}
                              regex: {type: string}
                          headers:
                            type: object
                            additionalProperties:
                              type: object
                              properties:
                                exact: {type: string}
                                prefix: {type: string}
                                regex: {type: string}
                          withoutHeaders:
                            type: object
                            additionalProperties:
                              type: object
                              properties:
                                exact: {type: string}
                                prefix: {type: string}
                                regex: {type: string}
                          queryParams:
                            type: object
                            additionalProperties:
                              type: object
                              properties:
                                exact: {type: string}
                                prefix: {type: string}
                                regex: {type: string}
                          port: {type: integer, minimum: 0, maximum: 4294967295}
                          sourceLabels:
                            type: object
                            additionalProperties: {type: string}
                          sourceNamespace: {type: string}
                          gateways:
                            type: array
                            items: {type: string}
                          statPrefix: {type: string}
                    route:
                      type: array
                      items:
                        type: object
                        required: [destination]
                        properties:
                          destination:
                            type: object
                            required: [host]
                            properties:
                              host: {type: string}
                              subset: {type: string}
                              port:
                                type: object
                                properties:
                                  number: {type: integer, minimum: 0, maximum: 4294967295}
                          weight: {type: integer, format: int32}
                          headers:
                            type: object
                            properties:
                              request:
                                type: object
                                properties:
                                  set:
                                    type: object
                                    additionalProperties: {type: string}
                                  add:
                                    type: object
                                    additionalProperties: {type: string}
                                  remove:
                                    type: array
                                    items: {type: string}
                              response:
                                type: object
                                properties:
                                  set:
                                    type: object
                                    additionalProperties: {type: string}
                                  add:
                                    type: object
                                    additionalProperties: {type: string}
                                  remove:
                                    type: array
                                    items: {type: string}
                    redirect:
                      type: object
                      properties:
                        uri: {type: string}
                        authority: {type: string}
                        port: {type: integer, minimum: 0, maximum: 4294967295}
                        derivePort: {type: string, enum: [FROM_PROTOCOL_DEFAULT, FROM_REQUEST_PORT]}
                        scheme: {type: string}
                        redirectCode: {type: integer, minimum: 0, maximum: 4294967295}
                    directResponse:
                      type: object
                      required: [status]
                      properties:
                        status: {type: integer, minimum: 0, maximum: 4294967295}
                        body:
                          type: object
                          properties:
                            string: {type: string}
                            bytes: {type: string}
                    delegate:
                      type: object
                      properties:
                        name: {type: string}
                        namespace: {type: string}
                    rewrite:
                      type: object
                      properties:
                        uri: {type: string}
                        authority: {type: string}
                        uriRegexRewrite:
                          type: object
                          properties:
                            match: {type: string}
                            rewrite: {type: string}
                    timeout: {type: string}
                    retries:
                      type: object
                      properties:
                        attempts: {type: integer, format: int32}
                        perTryTimeout: {type: string}
                        retryOn: {type: string}
                        retryRemoteLocalities: {type: boolean, nullable: true}
                        retryIgnorePreviousHosts: {type: boolean, nullable: true}
                        backoff: {type: string}
                    fault:
                      type: object
                      properties:
                        delay:
                          type: object
                          properties:
                            fixedDelay: {type: string}
                            exponentialDelay: {type: string}
                            percent: {type: integer, format: int32}
                            percentage:
                              type: object
                              properties:
                                value: {type: number}
                        abort:
                          type: object
                          properties:
                            httpStatus: {type: integer, format: int32}
                            grpcStatus: {type: string}
                            http2Error: {type: string}
                            percentage:
                              type: object
                              properties:
                                value: {type: number}
                    mirror:
                      type: object
                      required: [host]
                      properties:
                        host: {type: string}
                        subset: {type: string}
                        port:
                          type: object
                          properties:
                            number: {type: integer, minimum: 0, maximum: 4294967295}
                    mirrors:
                      type: array
                      items:
                        type: object
                        required: [destination]
                        properties:
                          destination:
                            type: object
                            required: [host]
                            properties:
                              host: {type: string}
                              subset: {type: string}
                              port:
                                type: object
                                properties:
                                  number: {type: integer, minimum: 0, maximum: 4294967295}
                          percentage:
                            type: object
                            properties:
                              value: {type: number}
                    mirror_percent: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                    mirrorPercent: {type: integer, minimum: 0, maximum: 4294967295, nullable: true}
                    mirrorPercentage:
                      type: object
                      properties:
                        value: {type: number}
                    corsPolicy:
                      type: object
                      properties:
                        allowOrigin:
                          type: array
                          items: {type: string}
                        allowOrigins:
                          type: array
                          items:
                            type: object
                            properties:
                              exact: {type: string}
                              prefix: {type: string}
                              regex: {type: string}
                        allowMethods:
                          type: array
                          items: {type: string}
                        allowHeaders:
                          type: array
                          items: {type: string}
                        exposeHeaders:
                          type: array
                          items: {type: string}
                        maxAge: {type: string}
                        allowCredentials: {type: boolean, nullable: true}
                        unmatchedPreflights: {type: string, enum: [UNSPECIFIED, FORWARD, IGNORE]}
                    headers:
                      type: object
                      properties:
                        request:
                          type: object
                          properties:
                            set:
                              type: object
                              additionalProperties: {type: string}
                            add:
                              type: object
                              additionalProperties: {type: string}
                            remove:
                              type: array
                              items: {type: string}
                        response:
                          type: object
                          properties:
                            set:
                              type: object
                              additionalProperties: {type: string}
                            add:
                              type: object
                              additionalProperties: {type: string}
                            remove:
                              type: array
                              items: {type: string}
              tls:
                type: array
                items:
                  type: object
                  required: [match]
                  properties:
                    match:
                      type: array
                      items:
                        type: object
                        required: [sniHosts]
                        properties:
                          sniHosts:
                            type: array
                            items: {type: string}
                          destinationSubnets:
                            type: array
                            items: {type: string}
                          port: {type: integer, minimum: 0, maximum: 4294967295}
                          sourceLabels:
                            type: object
                            additionalProperties: {type: string}
                          sourceNamespace: {type: string}
                          gateways:
                            type: array
                            items: {type: string}
                    route:
                      type: array
                      items:
                        type: object
                        required: [destination]
                        properties:
                          destination:
                            type: object
                            required: [host]
                            properties:
                              host: {type: string}
                              subset: {type: string}
                              port:
                                type: object
                                properties:
                                  number: {type: integer, minimum: 0, maximum: 4294967295}
                          weight: {type: integer, format: int32}
              tcp:
                type: array
                items:
                  type: object
                  properties:
                    match:
                      type: array
                      items:
                        type: object
                        properties:
                          destinationSubnets:
                            type: array
                            items: {type: string}
                          port: {type: integer, minimum: 0, maximum: 4294967295}
                          sourceSubnet: {type: string}
                          sourceLabels:
                            type: object
                            additionalProperties: {type: string}
                          sourceNamespace: {type: string}
                          gateways:
                            type: array
                            items: {type: string}
                    route:
                      type: array
                      items:
                        type: object
                        required: [destination]
                        properties:
                          destination:
                            type: object
                            required: [host]
                            properties:
                              host: {type: string}
                              subset: {type: string}
                              port:
                                type: object
                                properties:
                                  number: {type: integer, minimum: 0, maximum: 4294967295}
                          weight: {type: integer, format: int32}
              exportTo:
                type: array
                items: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Gateways, type: string, jsonPath: .spec.gateways}
    - {name: Hosts, type: string, jsonPath: .spec.hosts}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
  - name: v1alpha3
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Gateways, type: string, jsonPath: .spec.gateways}
    - {name: Hosts, type: string, jsonPath: .spec.hosts}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadentries.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: WorkloadEntry
    plural: workloadentries
    singular: workloadentry
    shortNames: [we]
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Address, type: string, jsonPath: .spec.address}
    schema: &schema
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            properties:
              address: {type: string, maxLength: 256}
              ports:
                type: object
                maxProperties: 128
                additionalProperties: {type: integer, minimum: 0, maximum: 4294967295}
              labels:
                type: object
                maxProperties: 256
                additionalProperties: {type: string}
              network: {type: string, maxLength: 2048}
              locality: {type: string, maxLength: 2048}
              weight: {type: integer, minimum: 0, maximum: 4294967295}
              serviceAccount: {type: string, maxLength: 253}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Address, type: string, jsonPath: .spec.address}
    schema: *schema
  - name: v1alpha3
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Address, type: string, jsonPath: .spec.address}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadgroups.networking.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: networking.istio.io
  scope: Namespaced
  names:
    kind: WorkloadGroup
    plural: workloadgroups
    singular: workloadgroup
    shortNames: [wg]
    categories: [istio-io, networking-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [template]
            properties:
              metadata:
                type: object
                properties:
                  labels:
                    type: object
                    maxProperties: 256
                    additionalProperties: {type: string}
                  annotations:
                    type: object
                    maxProperties: 256
                    additionalProperties: {type: string}
              template:
                type: object
                properties:
                  address: {type: string, maxLength: 256}
                  ports:
                    type: object
                    maxProperties: 128
                    additionalProperties: {type: integer, minimum: 0, maximum: 4294967295}
                  labels:
                    type: object
                    maxProperties: 256
                    additionalProperties: {type: string}
                  network: {type: string, maxLength: 2048}
                  locality: {type: string, maxLength: 2048}
                  weight: {type: integer, minimum: 0, maximum: 4294967295}
                  serviceAccount: {type: string, maxLength: 253}
              probe:
                type: object
                properties:
                  initialDelaySeconds: {type: integer, format: int32, minimum: 0}
                  timeoutSeconds: {type: integer, format: int32, minimum: 0}
                  periodSeconds: {type: integer, format: int32, minimum: 0}
                  successThreshold: {type: integer, format: int32, minimum: 0}
                  failureThreshold: {type: integer, format: int32, minimum: 0}
                  httpGet:
                    type: object
                    required: [port]
                    properties:
                      path: {type: string}
                      port: {type: integer, minimum: 0, maximum: 4294967295}
                      host: {type: string}
                      scheme: {type: string}
                      httpHeaders:
                        type: array
                        items:
                          type: object
                          properties:
                            name: {type: string}
                            value: {type: string}
                  tcpSocket:
                    type: object
                    required: [port]
                    properties:
                      host: {type: string}
                      port: {type: integer, minimum: 0, maximum: 4294967295}
                  exec:
                    type: object
                    required: [command]
                    properties:
                      command:
                        type: array
                        items: {type: string, minLength: 1}
                  grpc:
                    type: object
                    properties:
                      port: {type: integer, minimum: 0, maximum: 4294967295}
                      service: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
  - name: v1alpha3
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: authorizationpolicies.security.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: security.istio.io
  scope: Namespaced
  names:
    kind: AuthorizationPolicy
    plural: authorizationpolicies
    singular: authorizationpolicy
    shortNames: [ap]
    categories: [istio-io, security-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Action, type: string, jsonPath: .spec.action}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
              targetRef:
                type: object
                required: [kind, name]
                properties:
                  group: {type: string, maxLength: 253}
                  kind: {type: string, minLength: 1, maxLength: 63}
                  name: {type: string, minLength: 1, maxLength: 253}
                  namespace: {type: string}
              targetRefs:
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [kind, name]
                  properties:
                    group: {type: string, maxLength: 253}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 253}
                    namespace: {type: string}
              action: {type: string, enum: [ALLOW, DENY, AUDIT, CUSTOM]}
              provider:
                type: object
                properties:
                  name: {type: string}
              rules:
                type: array
                maxItems: 512
                items:
                  type: object
                  properties:
                    from:
                      type: array
                      maxItems: 512
                      items:
                        type: object
                        properties:
                          source:
                            type: object
                            properties:
                              principals:
                                type: array
                                items: {type: string}
                              notPrincipals:
                                type: array
                                items: {type: string}
                              requestPrincipals:
                                type: array
                                items: {type: string}
                              notRequestPrincipals:
                                type: array
                                items: {type: string}
                              namespaces:
                                type: array
                                items: {type: string}
                              notNamespaces:
                                type: array
                                items: {type: string}
                              serviceAccounts:
                                type: array
                                maxItems: 16
                                items: {type: string, maxLength: 320}
                              notServiceAccounts:
                                type: array
                                maxItems: 16
                                items: {type: string, maxLength: 320}
                              ipBlocks:
                                type: array
                                items: {type: string}
                              notIpBlocks:
                                type: array
                                items: {type: string}
                              remoteIpBlocks:
                                type: array
                                items: {type: string}
                              notRemoteIpBlocks:
                                type: array
                                items: {type: string}
                              trustDomains:
                                type: array
                                items: {type: string}
                              notTrustDomains:
                                type: array
                                items: {type: string}
                    to:
                      type: array
                      items:
                        type: object
                        properties:
                          operation:
                            type: object
                            properties:
                              hosts:
                                type: array
                                items: {type: string}
                              notHosts:
                                type: array
                                items: {type: string}
                              ports:
                                type: array
                                items: {type: string}
                              notPorts:
                                type: array
                                items: {type: string}
                              methods:
                                type: array
                                items: {type: string}
                              notMethods:
                                type: array
                                items: {type: string}
                              paths:
                                type: array
                                items: {type: string}
                              notPaths:
                                type: array
                                items: {type: string}
                    when:
                      type: array
                      items:
                        type: object
                        required: [key]
                        properties:
                          key: {type: string}
                          values:
                            type: array
                            items: {type: string}
                          notValues:
                            type: array
                            items: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Action, type: string, jsonPath: .spec.action}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: peerauthentications.security.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: security.istio.io
  scope: Namespaced
  names:
    kind: PeerAuthentication
    plural: peerauthentications
    singular: peerauthentication
    shortNames: [pa]
    categories: [istio-io, security-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Mode, type: string, jsonPath: .spec.mtls.mode}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
              mtls:
                type: object
                properties:
                  mode: {type: string, enum: [UNSET, DISABLE, PERMISSIVE, STRICT]}
              portLevelMtls:
                type: object
                minProperties: 1
                additionalProperties:
                  type: object
                  properties:
                    mode: {type: string, enum: [UNSET, DISABLE, PERMISSIVE, STRICT]}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Mode, type: string, jsonPath: .spec.mtls.mode}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: requestauthentications.security.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: security.istio.io
  scope: Namespaced
  names:
    kind: RequestAuthentication
    plural: requestauthentications
    singular: requestauthentication
    shortNames: [ra]
    categories: [istio-io, security-istio-io]
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
              targetRef:
                type: object
                required: [kind, name]
                properties:
                  group: {type: string, maxLength: 253}
                  kind: {type: string, minLength: 1, maxLength: 63}
                  name: {type: string, minLength: 1, maxLength: 253}
                  namespace: {type: string}
              targetRefs:
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [kind, name]
                  properties:
                    group: {type: string, maxLength: 253}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 253}
                    namespace: {type: string}
              jwtRules:
                type: array
                maxItems: 4096
                items:
                  type: object
                  properties:
                    issuer: {type: string, minLength: 1}
                    audiences:
                      type: array
                      items: {type: string, minLength: 1}
                    jwksUri: {type: string, minLength: 1, maxLength: 2048}
                    jwks_uri: {type: string, minLength: 1, maxLength: 2048}
                    jwks: {type: string}
                    fromHeaders:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1}
                          prefix: {type: string}
                    fromParams:
                      type: array
                      items: {type: string, minLength: 1}
                    fromCookies:
                      type: array
                      items: {type: string, minLength: 1}
                    outputPayloadToHeader: {type: string}
                    outputClaimToHeaders:
                      type: array
                      items:
                        type: object
                        required: [header, claim]
                        properties:
                          header: {type: string, minLength: 1}
                          claim: {type: string, minLength: 1}
                    forwardOriginalToken: {type: boolean}
                    spaceDelimitedClaims:
                      type: array
                      maxItems: 64
                      items: {type: string, minLength: 1}
                    timeout: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    subresources: {status: {}}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: telemetries.telemetry.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: telemetry.istio.io
  scope: Namespaced
  names:
    kind: Telemetry
    plural: telemetries
    singular: telemetry
    shortNames: [telemetry]
    categories: [istio-io, telemetry-istio-io]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
              targetRef:
                type: object
                required: [kind, name]
                properties:
                  group: {type: string, maxLength: 253}
                  kind: {type: string, minLength: 1, maxLength: 63}
                  name: {type: string, minLength: 1, maxLength: 253}
                  namespace: {type: string}
              targetRefs:
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [kind, name]
                  properties:
                    group: {type: string, maxLength: 253}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 253}
                    namespace: {type: string}
              tracing:
                type: array
                items:
                  type: object
                  properties:
                    match:
                      type: object
                      properties:
                        mode: {type: string, enum: [CLIENT_AND_SERVER, CLIENT, SERVER]}
                    providers:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1}
                    randomSamplingPercentage: {type: number, minimum: 0, maximum: 100, nullable: true}
                    disableSpanReporting: {type: boolean, nullable: true}
                    customTags:
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          literal:
                            type: object
                            required: [value]
                            properties:
                              value: {type: string, minLength: 1}
                          environment:
                            type: object
                            required: [name]
                            properties:
                              name: {type: string, minLength: 1}
                              defaultValue: {type: string}
                          header:
                            type: object
                            required: [name]
                            properties:
                              name: {type: string, minLength: 1}
                              defaultValue: {type: string}
                          formatter:
                            type: object
                            required: [value]
                            properties:
                              value: {type: string, minLength: 1}
                    useRequestIdForTraceSampling: {type: boolean, nullable: true}
                    enableIstioTags: {type: boolean, nullable: true}
                    disableContextPropagation: {type: boolean, nullable: true}
              metrics:
                type: array
                items:
                  type: object
                  properties:
                    providers:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1}
                    overrides:
                      type: array
                      items:
                        type: object
                        properties:
                          match:
                            type: object
                            properties:
                              metric: {type: string, enum: [ALL_METRICS, REQUEST_COUNT, REQUEST_DURATION, REQUEST_SIZE, RESPONSE_SIZE, TCP_OPENED_CONNECTIONS, TCP_CLOSED_CONNECTIONS, TCP_SENT_BYTES, TCP_RECEIVED_BYTES, GRPC_REQUEST_MESSAGES, GRPC_RESPONSE_MESSAGES]}
                              customMetric: {type: string, minLength: 1}
                              mode: {type: string, enum: [CLIENT_AND_SERVER, CLIENT, SERVER]}
                          disabled: {type: boolean, nullable: true}
                          tagOverrides:
                            type: object
                            additionalProperties:
                              type: object
                              properties:
                                operation: {type: string, enum: [UPSERT, REMOVE]}
                                value: {type: string}
                    reportingInterval: {type: string}
              accessLogging:
                type: array
                items:
                  type: object
                  properties:
                    match:
                      type: object
                      properties:
                        mode: {type: string, enum: [CLIENT_AND_SERVER, CLIENT, SERVER]}
                    providers:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1}
                    disabled: {type: boolean, nullable: true}
                    filter:
                      type: object
                      properties:
                        expression: {type: string}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1
    served: true
    storage: false
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: *schema
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trafficextensions.extensions.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: extensions.istio.io
  scope: Namespaced
  names:
    kind: TrafficExtension
    plural: trafficextensions
    singular: trafficextension
    shortNames: []
    categories: [istio-io, extensions-istio-io]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            properties:
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
              targetRefs:
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [kind, name]
                  properties:
                    group: {type: string, maxLength: 253}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 253}
                    namespace: {type: string}
              phase: {type: string, enum: [UNSPECIFIED, AUTHN, AUTHZ, STATS]}
              priority: {type: integer, format: int32, nullable: true}
              match:
                type: array
                items:
                  type: object
                  properties:
                    mode: {type: string, enum: [UNDEFINED, CLIENT, SERVER, CLIENT_AND_SERVER]}
                    ports:
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [number]
                      items:
                        type: object
                        required: [number]
                        properties:
                          number: {type: integer, minimum: 1, maximum: 65535}
              wasm:
                type: object
                required: [url]
                properties:
                  url: {type: string, minLength: 1}
                  sha256: {type: string}
                  imagePullPolicy: {type: string, enum: [UNSPECIFIED_POLICY, IfNotPresent, Always]}
                  imagePullSecret: {type: string, minLength: 1, maxLength: 253}
                  verificationKey: {type: string}
                  pluginConfig: {type: object, x-kubernetes-preserve-unknown-fields: true}
                  pluginName: {type: string, minLength: 1, maxLength: 256}
                  failStrategy: {type: string, enum: [FAIL_CLOSE, FAIL_OPEN, FAIL_RELOAD]}
                  vmConfig:
                    type: object
                    properties:
                      env:
                        type: array
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        maxItems: 256
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: {type: string, minLength: 1, maxLength: 256}
                            valueFrom: {type: string, enum: [INLINE, HOST]}
                            value: {type: string, maxLength: 2048}
                  type: {type: string, enum: [UNSPECIFIED_PLUGIN_TYPE, HTTP, NETWORK]}
              lua:
                type: object
                required: [inlineCode]
                properties:
                  inlineCode: {type: string, minLength: 1, maxLength: 65536}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: wasmplugins.extensions.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: extensions.istio.io
  scope: Namespaced
  names:
    kind: WasmPlugin
    plural: wasmplugins
    singular: wasmplugin
    shortNames: []
    categories: [istio-io, extensions-istio-io]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [url]
            properties:
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    maxProperties: 4096
                    additionalProperties: {type: string, maxLength: 63}
              targetRef:
                type: object
                required: [kind, name]
                properties:
                  group: {type: string, maxLength: 253}
                  kind: {type: string, minLength: 1, maxLength: 63}
                  name: {type: string, minLength: 1, maxLength: 253}
                  namespace: {type: string}
              targetRefs:
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [kind, name]
                  properties:
                    group: {type: string, maxLength: 253}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 253}
                    namespace: {type: string}
              phase: {type: string, enum: [UNSPECIFIED_PHASE, AUTHN, AUTHZ, STATS]}
              priority: {type: integer, format: int32, nullable: true}
              match:
                type: array
                items:
                  type: object
                  properties:
                    mode: {type: string, enum: [UNDEFINED, CLIENT, SERVER, CLIENT_AND_SERVER]}
                    ports:
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [number]
                      items:
                        type: object
                        required: [number]
                        properties:
                          number: {type: integer, minimum: 1, maximum: 65535}
              url: {type: string, minLength: 1}
              sha256: {type: string}
              imagePullPolicy: {type: string, enum: [UNSPECIFIED_POLICY, IfNotPresent, Always]}
              imagePullSecret: {type: string, minLength: 1, maxLength: 253}
              verificationKey: {type: string}
              pluginConfig: {type: object, x-kubernetes-preserve-unknown-fields: true}
              pluginName: {type: string, minLength: 1, maxLength: 256}
              failStrategy: {type: string, enum: [FAIL_CLOSE, FAIL_OPEN, FAIL_RELOAD]}
              vmConfig:
                type: object
                properties:
                  env:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name]
                    maxItems: 256
                    items:
                      type: object
                      required: [name]
                      properties:
                        name: {type: string, minLength: 1, maxLength: 256}
                        valueFrom: {type: string, enum: [INLINE, HOST]}
                        value: {type: string, maxLength: 2048}
              type: {type: string, enum: [UNSPECIFIED_PLUGIN_TYPE, HTTP, NETWORK]}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
