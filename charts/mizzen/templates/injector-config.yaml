{{- if include "mizzen.hasConfig" . }}
{{- $webhook := .Values.sidecarInjectorWebhook }}
{{- /* The stock templates are built into Mizzen, so only the user's own are here. */}}
{{- $config := pick $webhook "templates" "alwaysInjectSelector" "neverInjectSelector" "injectedAnnotations" }}
{{- $_ := set $config "policy" .Values.global.proxy.autoInject }}
{{- $_ = set $config "defaultTemplates" ($webhook.defaultTemplates | default (list "sidecar")) }}
{{- $variables := include "mizzen.environment" . | fromJson }}
{{- $values := dict
  "global" (include "mizzen.global" . | fromJson)
  "revision" (include "mizzen.suffix" . | trimPrefix "-")
  "sidecarInjectorWebhook" (omit $webhook "templates")
  "gateways" .Values.gateways
  "pilot" (dict "cni" .Values.cni "env" .Values.env "crlConfigMapName" $variables.PILOT_CRL_CONFIGMAP) }}
apiVersion: v1
kind: ConfigMap
{{ include "mizzen.metadata" (dict "root" . "name" (print "istio-sidecar-injector" (include "mizzen.suffix" .))) }}
data:
  {{- dict "config" (toYaml $config | println) "values" (toPrettyJson $values) | toYaml | nindent 2 }}
{{- end }}
