{{- $name := include "mizzen.name" . }}
{{- $suffix := include "mizzen.suffix" . }}
{{- $variables := include "mizzen.environment" . | fromJson }}
{{- $isAuthority := include "mizzen.isAuthority" . }}
{{- $writes := not .Values.readOnly }}
{{- $revision := include "mizzen.revision" . }}
{{- $deploys := and $writes (include "mizzen.isOn" (get $variables "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER")) }}
{{- $makesClasses := and $writes (include "mizzen.isOn" (get $variables "PILOT_ENABLE_GATEWAY_API_GATEWAYCLASS_CONTROLLER")) }}
{{- $registers := include "mizzen.isOn" (get $variables "PILOT_ENABLE_WORKLOAD_ENTRY_AUTOREGISTRATION") }}
{{- $checksHealth := include "mizzen.isOn" (get $variables "PILOT_ENABLE_WORKLOAD_ENTRY_HEALTHCHECKS") }}
{{- $clusterRole := printf "%s-clusterrole%s-%s" (include "mizzen.app" .) $suffix .Release.Namespace }}
{{- if not (include "mizzen.isLed" .) }}
apiVersion: v1
kind: ServiceAccount
{{ include "mizzen.metadata" (dict "root" . "annotations" .Values.serviceAccountAnnotations) }}
{{- end }}
{{- if include "mizzen.isConfigCluster" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "mizzen.metadata" (dict "root" . "name" $clusterRole "clusterWide" true) }}
rules:
  {{- include "mizzen.readingRules" . | nindent 2 }}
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
  {{- if and $writes (or $registers $checksHealth) }}
  # The entries of virtual machines.
  - apiGroups: [networking.istio.io]
    resources: [workloadentries]
    verbs: [create, patch, delete]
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
  {{- include "mizzen.rootRules" . | nindent 2 }}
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
  {{- if and (not .Values.readSecrets) (or .Values.global.multiCluster.clusterName .Values.global.externalIstiod) }}
  # Remote secrets. RBAC cannot limit a list by label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  {{- end }}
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
{{- include "mizzen.bindings" (dict "root" . "roles" $roles "account" $name) }}
{{- else if and .Values.kubeconfigSecret (include "mizzen.isOn" (get $variables "LOCAL_CLUSTER_SECRET_WATCHER" | default "false")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "mizzen.metadata" (dict "root" .) }}
rules:
  # Remote secrets, which are then all that Mizzen reads in the cluster that runs it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
{{- include "mizzen.bindings" (dict "root" . "roles" (dict "Role" $name) "account" $name) }}
{{- end }}
