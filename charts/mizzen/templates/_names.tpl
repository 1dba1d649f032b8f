{{/*
Names and selectors are istiod's. Proxies and istioctl rely on them, and they let a release change
between Istio's chart and this one with its Service and Deployment edited in place.
*/}}

{{- define "mizzen.revision" -}}
{{ .Values.revision | default "default" }}
{{- end }}

{{/* "-REVISION", or nothing for the default revision. */}}
{{- define "mizzen.suffix" -}}
{{ if ne (include "mizzen.revision" .) "default" }}-{{ .Values.revision }}{{ end }}
{{- end }}

{{/* An observer shares no name and no selected label with the control plane that it watches. */}}
{{- define "mizzen.app" -}}
{{ ternary "mizzen-read-only" "istiod" .Values.readOnly }}
{{- end }}

{{- define "mizzen.name" -}}
{{ include "mizzen.app" . }}{{ include "mizzen.suffix" . }}
{{- end }}

{{- define "mizzen.selector" -}}
{{- if or .Values.readOnly (include "mizzen.suffix" .) -}}
app: {{ include "mizzen.app" . }}
istio.io/rev: {{ include "mizzen.revision" . | toJson }}
{{- else -}}
istio: pilot
{{- end }}
{{- end }}

{{- define "mizzen.labels" -}}
app: {{ include "mizzen.app" . }}
istio.io/rev: {{ include "mizzen.revision" . | toJson }}
app.kubernetes.io/name: mizzen
app.kubernetes.io/instance: {{ .Release.Name | toJson }}
app.kubernetes.io/version: {{ .Chart.AppVersion | toJson }}
app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
app.kubernetes.io/part-of: istio
{{- end }}

{{/* An object's metadata, from the root context, a name, and any labels and annotations. */}}
{{- define "mizzen.metadata" -}}
metadata:
  name: {{ .name | default (include "mizzen.name" .root) | toJson }}
  {{- if not .clusterWide }}
  namespace: {{ .root.Release.Namespace | toJson }}
  {{- end }}
  {{- $labels := include "mizzen.labels" .root | fromYaml }}
  labels: {{- mustMergeOverwrite $labels (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Not empty if this is the revision that unlabelled namespaces and resources belong to. */}}
{{- define "mizzen.isDefault" -}}
{{ if or (not (include "mizzen.suffix" .)) (has "default" .Values.revisionTags) }}true{{ end }}
{{- end }}
