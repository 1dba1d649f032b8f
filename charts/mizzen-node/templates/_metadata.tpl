{{- define "mizzen-node.labels" -}}
app.kubernetes.io/name: mizzen-node
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
