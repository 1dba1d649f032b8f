{{- if and .Values.configMap (include "mizzen.hasConfig" .) }}
{{- $global := .Values.global }}
{{- $proxies := dict "discoveryAddress" (printf "%s.%s.svc:15012" (include "mizzen.name" .) .Release.Namespace) }}
{{- with $global.meshID }}
  {{- $_ := set $proxies "meshId" . }}
{{- end }}
{{- with include "mizzen.variant" . }}
  {{- $_ := set $proxies "image" (dict "imageType" .) }}
{{- end }}
{{- if eq .Values.profile "ambient" }}
  {{- $_ := set $proxies "proxyMetadata" (dict "ISTIO_META_ENABLE_HBONE" "true") }}
{{- end }}
{{- $mesh := dict "trustDomain" "cluster.local" "rootNamespace" .Release.Namespace "defaultConfig" $proxies }}
{{- if eq .Values.profile "ambient" }}
  {{- $labelled := dict "key" "istio.io/global" "operator" "In" "values" (list "true") }}
  {{- $_ := set $mesh "serviceScopeConfigs" (list (dict "scope" "GLOBAL" "servicesSelector" (dict "matchExpressions" (list $labelled)))) }}
{{- end }}
{{- if and (.Values.telemetry).enabled (not (.Values.meshConfig).defaultProviders) }}
  {{- $_ := set $mesh "defaultProviders" (dict "metrics" (list "prometheus")) }}
{{- end }}
{{- $mesh = mustMergeOverwrite $mesh (.Values.meshConfig | default dict | deepCopy) }}
apiVersion: v1
kind: ConfigMap
{{ include "mizzen.metadata" (dict "root" . "name" (print "istio" (include "mizzen.suffix" .))) }}
data:
  {{- /* toYaml drops the last line break, which may belong to a value. */}}
  {{- $networks := dict "networks" ($global.meshNetworks | default dict) }}
  {{- dict "mesh" (toYaml $mesh | println) "meshNetworks" (toYaml $networks) | toYaml | nindent 2 }}
{{- end }}
