apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: control-plane}
rules:
  - apiGroups:
      ["", apiextensions.k8s.io, authentication.k8s.io, discovery.k8s.io, gateway.networking.k8s.io,
       networking.k8s.io, extensions.istio.io,
       telemetry.istio.io, $more]
    resources: ["*"]
    verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: control-plane}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: control-plane}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: control-plane}]
