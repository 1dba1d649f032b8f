# Policies and patches, among sidecars and in ambient mode.
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {istio-injection: enabled}}
---
apiVersion: v1
kind: Namespace
metadata: {name: depot, labels: {istio.io/dataplane-mode: ambient}}
---
apiVersion: apps/v1 # <- port-clash:warning
kind: Deployment
metadata: {name: cart, namespace: shop}
spec:
  template:
    metadata: {labels: {app: cart}}
    spec: {containers: [{name: app, image: cart}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plain, namespace: shop}
spec:
  template:
    metadata: {labels: {app: plain, sidecar.istio.io/inject: "false"}}
    spec: {containers: [{name: app, image: plain}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: till, namespace: shop}
spec:
  template:
    metadata: {labels: {app: till}}
    spec: {containers: [{name: app, image: till}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: stock, namespace: depot}
spec:
  template:
    metadata: {labels: {app: stock}}
    spec: {containers: [{name: app, image: stock}]}
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: shop}
spec: {selector: {app: cart}, ports: [{name: http, port: 80}, {name: tcp, port: 81, targetPort: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: plain, namespace: shop}
spec: {selector: {app: plain}, ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: till, namespace: shop}
spec: {selector: {app: till}, ports: [{name: http, port: 7000}]}
---
apiVersion: v1
kind: Service
metadata:
  name: stock
  namespace: depot
  labels:
    istio.io/use-waypoint: nobody # <- unusable-waypoint:warning
spec: {selector: {app: stock}, ports: [{name: http, port: 80}]}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: a, namespace: shop}
spec: {mtls: {mode: STRICT}}
---
apiVersion: security.istio.io/v1 # <- conflict:warning
kind: PeerAuthentication
metadata: {name: b, namespace: shop}
spec: {mtls: {mode: PERMISSIVE}}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: cart, namespace: shop}
spec:
  host: cart
  trafficPolicy:
    tls: {mode: ISTIO_MUTUAL}
    portLevelSettings:
      - port: {number: 80}
        tls: {mode: DISABLE} # <- mtls-conflict:error
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: all, namespace: shop}
spec:
  host: "*.shop.svc.cluster.local"
  trafficPolicy:
    tls: {mode: ISTIO_MUTUAL} # <- mtls-conflict:error
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: paths, namespace: depot}
spec:
  rules:
    - to: [{operation: {paths: [/items]}}] # <- unenforceable:warning
    - from: [{source: {namespaces: [shop, "dep*"]}}]
    - from: [{source: {namespaces: [shoop]}}] # <- unknown-namespace:warning
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: paths, namespace: shop}
spec:
  selector: {matchLabels: {app: cart}}
  rules: [{to: [{operation: {paths: [/items]}}]}]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: outside, namespace: shop}
spec:
  selector: {matchLabels: {app: plain}} # <- unmatched-selector:warning
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: stock, namespace: depot}
spec:
  workloadSelector: {labels: {app: stock}} # <- ineffective-selector:warning
  egress: [{hosts: ["./*"]}]
---
apiVersion: networking.istio.io/v1beta1
kind: ProxyConfig
metadata: {name: a, namespace: shop}
spec: {selector: {matchLabels: {app: cart}}, concurrency: 1}
---
apiVersion: networking.istio.io/v1beta1
kind: ProxyConfig
metadata: {name: b, namespace: shop}
spec: {selector: {matchLabels: {app: cart}}, concurrency: 2} # <- conflict:warning
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter # <- internal-api:note
metadata: {name: limits, namespace: istio-system}
spec:
  configPatches:
    # Only the last of the sidecars has this port.
    - applyTo: CLUSTER
      match: {context: SIDECAR_INBOUND, cluster: {portNumber: 7000}}
      patch: {operation: MERGE, value: {connect_timeout: 1s}}
    - applyTo: CLUSTER
      match: {context: SIDECAR_INBOUND, cluster: {portNumber: 7001}} # <- unmatched-patch:warning
      patch: {operation: REMOVE} # <- patch-order:note
    - applyTo: ROUTE_CONFIGURATION
      patch: {operation: ADD, value: {name: mine}} # <- patch-operation:warning
