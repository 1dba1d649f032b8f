{{/* What Mizzen's own account and a remote secret's have in common. */}}

{{- define "mizzen.readingRules" -}}
# What the mesh is made of.
- apiGroups: [""]
  resources: [namespaces, nodes, pods, services]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
  resources: ["*"]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources:
    [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, referencegrants, backendtlspolicies]
  verbs: [get, list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses, ingressclasses]
  verbs: [get, list, watch]
# The roots and the parameters that Gateways and policies refer to.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
{{- if and (not .Values.readOnly) .Values.readSecrets }}
# The certificates that they refer to, and whether the proxy that asks for one may have it.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
# Authenticating callers. A review is not stored.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- end }}

{{- define "mizzen.rootRules" -}}
{{- $variables := include "mizzen.environment" . | fromJson -}}
# The root and the revocation list, in every namespace. RBAC cannot limit creation by name.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: {{ list $variables.PILOT_CA_CERT_CONFIGMAP $variables.PILOT_CRL_CONFIGMAP | toJson }}
  verbs: [update]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}

{{/* Binds `.account` to `.roles`, which has the name of each by its kind. */}}
{{- define "mizzen.bindings" -}}
{{- range $kind, $role := .roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "mizzen.metadata" (dict "root" $.root "name" $role "clusterWide" (eq $kind "ClusterRole") "labels" $.labels) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ toJson $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ toJson $.account }}, namespace: {{ toJson $.root.Release.Namespace }}}
{{- end }}
{{- end }}
