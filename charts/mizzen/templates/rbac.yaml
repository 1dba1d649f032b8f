{{- $name := include "mizzen.name" . }}
{{- $suffix := include "mizzen.suffix" . }}
{{- $variables := include "mizzen.environment" . | fromJson }}
{{- $isAuthority := include "mizzen.isAuthority" . }}
{{- $writes := not .Values.readOnly }}
{{- $revision := include "mizzen.revision" . }}
{{- $deploys := and $writes (include "mizzen.isOn" (get $variables "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER")) }}
{{- $makesClasses := and $writes (include "mizzen.isOn" (get $variables "PILOT_ENABLE_GATEWAY_API_GATEWAYCLASS_CONTROLLER")) }}
{{- $clusterRole := printf "%s-clusterrole%s-%s" (include "mizzen.app" .) $suffix .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
{{ include "mizzen.metadata" (dict "root" . "annotations" .Values.serviceAccountAnnotations) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "mizzen.metadata" (dict "root" . "name" $clusterRole "clusterWide" true) }}
rules:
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
  {{- if and $writes .Values.readSecrets }}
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
  {{- if $writes }}
  # Warnings on the objects behind what a proxy rejects.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Conditions and allocated addresses.
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [networking.istio.io]
    resources: [serviceentries/status, workloadentries/status]
    verbs: [patch]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - gatewayclasses/status
      - gateways/status
      - listenersets/status
      - httproutes/status
      - grpcroutes/status
      - tlsroutes/status
      - tcproutes/status
      - backendtlspolicies/status
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  # The webhooks' caBundle, in tags that istioctl makes too.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, update]
  {{- end }}
  {{- if $makesClasses }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [create]
  {{- end }}
  {{- if $deploys }}
  # The objects that run a Gateway. Kubernetes deletes them with it.
  {{- range $group, $resources := dict "" "services, serviceaccounts" "apps" "deployments" "autoscaling" "horizontalpodautoscalers" "policy" "poddisruptionbudgets" }}
  - apiGroups: [{{ toJson $group }}]
    resources: [{{ $resources }}]
    verbs: [get, list, watch, create, patch]
  {{- end }}
  {{- end }}
  {{- if $isAuthority }}
  # The root and the revocation list, in every namespace. RBAC cannot limit creation by name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ list $variables.PILOT_CA_CERT_CONFIGMAP $variables.PILOT_CRL_CONFIGMAP | toJson }}
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  {{- end }}
{{- $roles := dict "ClusterRole" $clusterRole }}
{{- if $writes }}
{{- $_ := set $roles "Role" $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "mizzen.metadata" (dict "root" .) }}
rules:
  # The locks that istiod takes too.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [istio-namespace-controller-election, istio-ip-autoallocate, istio-leader]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [istio-status-leader, istio-gateway-status-leader-{{ $revision }}, istio-gateway-deployment-{{ $revision }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- if not .Values.crds.install }}
  # Istio's base chart brings a validator that fails open until a dry run shows that it works.
  - apiGroups: [networking.istio.io]
    resources: [gateways]
    verbs: [create]
  {{- end }}
  {{- if $isAuthority }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [istio-ca-secret, cacerts]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
{{- end }}
{{- range $kind, $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "mizzen.metadata" (dict "root" $ "name" $role "clusterWide" (eq $kind "ClusterRole")) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ toJson $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ toJson $name }}, namespace: {{ toJson $.Release.Namespace }}}
{{- end }}
