# All that a control plane needs, but for events.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: control-plane}
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, nodes, pods, secrets, services]
    verbs: ["*"]
  - apiGroups:
      [admissionregistration.k8s.io, apiextensions.k8s.io, authentication.k8s.io, coordination.k8s.io,
       discovery.k8s.io, extensions.istio.io, gateway.networking.k8s.io, networking.istio.io,
       networking.k8s.io, security.istio.io, telemetry.istio.io]
    resources: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: control-plane}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: control-plane}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: control-plane}]
