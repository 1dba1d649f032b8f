{{- /* The account behind this cluster's remote secret, under the names that istioctl expects. */}}
{{- $global := .Values.global }}
{{- $isAmongClusters := or $global.multiCluster.clusterName (include "mizzen.isLed" .) }}
{{- if and $isAmongClusters (include "mizzen.hasInjection" .) (dig "enableReaderRBAC" true $global) }}
{{- $account := "istio-reader-service-account" }}
{{- $role := printf "istio-reader-clusterrole%s-%s" (include "mizzen.suffix" .) .Release.Namespace }}
{{- $labels := dict "app" "istio-reader" }}
{{- /* Revisions share it. Like the CRDs, it comes with one release or with Istio's base chart. */}}
{{- if .Values.crds.install }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "mizzen.metadata" (dict "root" . "name" $account "labels" $labels) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "mizzen.metadata" (dict "root" . "name" $role "clusterWide" true "labels" $labels) }}
rules:
  {{- include "mizzen.readingRules" . | nindent 2 }}
  {{- if include "mizzen.isLed" . }}
  # The injection webhooks' caBundle, unless it is given.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [get, list, watch{{ if not (.Values.istiodRemote).injectionCABundle }}, update{{ end }}]
  {{- if include "mizzen.isAuthority" . }}
  {{- include "mizzen.rootRules" . | nindent 2 }}
  {{- end }}
  {{- end }}
{{- $roles := dict "ClusterRole" $role }}
{{- if and (include "mizzen.isLed" .) (include "mizzen.isAuthority" .) }}
{{- $_ := set $roles "Role" (print "istio-reader" (include "mizzen.suffix" .)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "mizzen.metadata" (dict "root" . "name" $roles.Role "labels" $labels) }}
rules:
  # The lock that the roots are written under.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [istio-namespace-controller-election]
    verbs: [update]
{{- end }}
{{- include "mizzen.bindings" (dict "root" . "roles" $roles "account" $account "labels" $labels) }}
{{- end }}
