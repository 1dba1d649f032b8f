# What a mesh without gateways needs, and a Gateway that names a Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: control-plane}
rules:
  - apiGroups: ["", authorization.k8s.io, gateway.networking.k8s.io]
    resources: [namespaces, nodes, pods, services, configmaps, gateways, gatewayclasses, $more]
    verbs: ["*"]
  - apiGroups:
      [apiextensions.k8s.io, authentication.k8s.io, discovery.k8s.io, coordination.k8s.io,
       admissionregistration.k8s.io, networking.istio.io, security.istio.io, extensions.istio.io,
       telemetry.istio.io]
    resources: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: control-plane}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: control-plane}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: control-plane}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: authority, namespace: istio-system}
rules: [{apiGroups: [""], resources: [secrets], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: authority, namespace: istio-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: authority}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: control-plane}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  gatewayClassName: istio
  addresses: [{type: Hostname, value: edge.shop.svc.cluster.local}]
  listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: site}]}}]
