{{- if and .Values.global.configValidation (include "mizzen.hasConfig" .) }}
{{- $own := dict "operator" "In" "values" (list (include "mizzen.revision" .)) }}
{{- $entries := dict "rev.validation.istio.io" $own }}
{{- if include "mizzen.isDefault" . }}
  {{- $_ := set $entries "validation.istio.io" (dict "operator" "DoesNotExist") }}
{{- end }}
{{- $target := dict "root" . "path" "/validate" "url" (.Values.base).validationURL "caBundle" (.Values.base).validationCABundle }}
{{- $name := printf "istio-validator%s-%s" (include "mizzen.suffix" .) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "mizzen.metadata" (dict "root" . "name" $name "clusterWide" true "labels" (dict "istio" "istiod")) }}
webhooks:
  {{- range $entry, $requirement := $entries }}
  - name: {{ $entry }}
    {{- include "mizzen.webhook" $target | nindent 4 }}
    rules:
      - apiGroups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE, UPDATE]
        scope: "*"
    objectSelector:
      matchExpressions: [{{ set $requirement "key" "istio.io/rev" | toJson }}]
  {{- end }}
{{- end }}
