apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {istio-injection: enabled}}
---
apiVersion: v1
kind: Pod
metadata: {name: cart, namespace: shop}
spec: {containers: [{name: app, image: cart}]}
---
apiVersion: v1
kind: Pod
metadata: {name: door, namespace: shop, labels: {istio: door}}
spec: {containers: [{name: istio-proxy, image: "proxyv2:1.30.3", args: [proxy, router]}]}
---
apiVersion: v1
kind: Service
metadata: {name: door, namespace: shop}
spec: {selector: {istio: door}, ports: [{name: https, port: 443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: till, namespace: shop}
spec:
  selector: {matchLabels: {app: till}}
  template:
    metadata: {labels: {app: till}}
    spec: {securityContext: {runAsUser: 1337}, containers: [{name: app, image: till}]}
---
apiVersion: v1
kind: Secret
metadata: {name: malformed, namespace: shop}
stringData: {cert: none, key: none}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: door, namespace: shop}
spec:
  selector: {istio: door}
  servers:
    - port: {number: 443, name: a, protocol: HTTPS}
      hosts: [a.example]
      tls: {mode: SIMPLE, credentialName: missing}
    - port: {number: 443, name: b, protocol: HTTPS}
      hosts: [b.example]
      tls: {mode: SIMPLE, credentialName: malformed}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: door, namespace: shop}
spec:
  hosts: [a.example]
  gateways: [door]
  http: [{route: [{destination: {host: nowhere}}]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, services, configmaps]
    verbs: [list, watch]
  - apiGroups:
      - apiextensions.k8s.io
      - discovery.k8s.io
      - networking.k8s.io
      - gateway.networking.k8s.io
      - networking.istio.io
      - security.istio.io
      - telemetry.istio.io
      - extensions.istio.io
    resources: ["*"]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: reader}]
