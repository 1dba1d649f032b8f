apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: writer}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, update]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [update]
  - apiGroups: ["", networking.istio.io, security.istio.io]
    resources:
      [services/status, serviceentries/status, workloadentries/status, authorizationpolicies/status]
    verbs: [patch]
  - {apiGroups: [networking.istio.io], resources: [workloadentries], verbs: [create, patch, delete]}
  - apiGroups: [gateway.networking.k8s.io, networking.k8s.io]
    resources: ["*/status"]
    verbs: [patch]
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [create]}
  - apiGroups: ["", apps, autoscaling, policy]
    resources: [services, serviceaccounts, deployments, horizontalpodautoscalers, poddisruptionbudgets]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: writer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: writer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: writer}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: writer, namespace: istio-system}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}
  - {apiGroups: [networking.istio.io], resources: [gateways], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: writer, namespace: istio-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: writer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: writer}]
