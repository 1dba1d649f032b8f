{{- if include "mizzen.hasConfig" . }}
{{- range $class, $patches := .Values.gatewayClasses }}
{{- $name := printf "istio-%s-gatewayclass-%s" (include "mizzen.revision" $) $class }}
{{- $data := dict }}
{{- range $part, $patch := $patches }}
  {{- $_ := set $data $part (toYaml $patch | println) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "mizzen.metadata" (dict "root" $ "name" $name "labels" (dict "gateway.istio.io/defaults-for-class" $class)) }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
