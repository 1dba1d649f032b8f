{{- if include "mizzen.hasInjection" . }}
{{- $revision := include "mizzen.revision" . }}
{{- if has $revision .Values.revisionTags }}
  {{- fail (printf "revisionTags: %s is this revision's own name" $revision) }}
{{- end }}
{{- $settings := .Values.sidecarInjectorWebhook }}
{{- $remote := .Values.istiodRemote | default dict }}
{{- $target := dict "root" . "path" (include "mizzen.injectionPath" .) "url" $remote.injectionURL "caBundle" $remote.injectionCABundle }}
{{- range $choice := prepend (.Values.revisionTags | default list) $revision }}
{{- $name := print "istio-sidecar-injector" (include "mizzen.suffix" $) }}
{{- $labels := dict "app" "sidecar-injector" }}
{{- if ne $choice $revision }}
  {{- $name = print "istio-revision-tag-" $choice }}
  {{- $_ := set $labels "istio.io/tag" $choice }}
{{- end }}
{{- if ne $.Release.Namespace "istio-system" }}
  {{- $name = print $name "-" $.Release.Namespace }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "mizzen.metadata" (dict "root" $ "name" $name "clusterWide" true "labels" $labels "annotations" $.Values.sidecarInjectorWebhookAnnotations) }}
webhooks:
  {{- $choices := dict "choice" $choice "everywhere" $settings.enableNamespacesByDefault }}
  {{- range $prefix, $asks := include "mizzen.injectionChoices" $choices | fromYaml }}
  - name: {{ $prefix }}.sidecar-injector.istio.io
    {{- include "mizzen.webhook" $target | nindent 4 }}
    reinvocationPolicy: {{ toJson $settings.reinvocationPolicy }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
    namespaceSelector:
      matchExpressions: {{- toYaml $asks.namespace | nindent 8 }}
    objectSelector:
      matchExpressions: {{- toYaml $asks.pod | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}
