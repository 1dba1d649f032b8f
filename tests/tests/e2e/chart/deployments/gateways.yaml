apiVersion: v1
kind: Namespace
metadata: {name: shop, annotations: {openshift.io/sa.scc.uid-range: 5000/100}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: plain, namespace: shop}
spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: annotated
  namespace: shop
  labels: {team: shop, topology.istio.io/network: net2, istio.io/dataplane-mode: ambient}
  annotations:
    note: "a: \"b\" # {{ c }}\n---\nkind: Secret"
    gateway.istio.io/name-override: renamed
    gateway.istio.io/service-account: own
    networking.istio.io/service-type: NodePort
    sidecar.istio.io/logLevel: debug
    sidecar.istio.io/proxyImageType: debug
    sidecar.istio.io/bootstrapOverride: unread
    proxy.istio.io/config: "concurrency: 5"
spec:
  gatewayClassName: istio
  allowedListeners: {namespaces: {from: Same}}
  listeners:
    - {name: a.b, port: 80, protocol: HTTP, hostname: a.example}
    - {name: again, port: 80, protocol: HTTP, hostname: b.example}
    - {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: more, namespace: shop}
spec: {parentRef: {name: annotated}, listeners: [{name: more, port: 8080, protocol: HTTP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: patched
  namespace: shop
  labels: {unseen: label}
  annotations: {sidecar.istio.io/proxyImage: own.example/envoy}
spec:
  gatewayClassName: istio
  addresses: [{value: 192.0.2.1}]
  infrastructure:
    labels: {team: edge, service.istio.io/canonical-name: edge}
    annotations: {prometheus.io/port: "1", note: kept}
    parametersRef: {group: "", kind: ConfigMap, name: patches}
  listeners: [{name: http, port: 80, protocol: HTTP}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: patches, namespace: shop}
data:
  serviceAccount: "metadata: {annotations: {role: edge}}"
  horizontalPodAutoscaler: "spec: {maxReplicas: 3}"
  podDisruptionBudget: "spec: {minAvailable: 1, selector: {matchLabels: {team: edge}}}"
  service: "spec: {ports: [{port: 15021, $patch: delete}, {port: 80, nodePort: 30080}, {port: 9, name: more}]}"
  deployment: |
    spec:
      template:
        spec:
          securityContext: null
          containers:
            - name: istio-proxy
              env: [{name: MINE, value: x}, {name: TRUST_DOMAIN, value: mine}]
              ports: [{containerPort: 8443}]
              resources: {limits: null}
              volumeMounts: [{name: own, mountPath: /own}]
            - {name: helper, image: helper}
          volumes: [{name: own, emptyDir: {}}]
---
apiVersion: networking.istio.io/v1beta1
kind: ProxyConfig
metadata: {name: own, namespace: shop}
spec:
  selector: {matchLabels: {gateway.networking.k8s.io/gateway-name: waypoint}}
  concurrency: 3
  environmentVariables: {A: b}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: waypoint, namespace: shop}
spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: for-all
  namespace: shop
  labels: {istio.io/waypoint-for: all, topology.istio.io/network: net2}
  annotations: {networking.istio.io/traffic-distribution: Any, sidecar.istio.io/agentLogLevel: debug}
spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: inner}
spec: {controllerName: istio.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: classed, namespace: shop}
spec: {gatewayClassName: inner, listeners: [{name: http, port: 80, protocol: HTTP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: old, namespace: shop}
spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}
---
# As Istio made them until 1.24. Its pods are not started, so that it has one ReplicaSet in the end.
apiVersion: apps/v1
kind: Deployment
metadata: {name: old-istio, namespace: shop, labels: {gateway.istio.io/managed: istio.io-gateway-controller}}
spec:
  replicas: 0
  revisionHistoryLimit: 0
  selector: {matchLabels: {istio.io/gateway-name: old}}
  template:
    metadata: {labels: {istio.io/gateway-name: old}}
    spec: {containers: [{name: istio-proxy, image: old}]}
