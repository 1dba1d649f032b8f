{{/*
Mizzen's pods, the config that they read and the pods that they inject can be in different clusters.
Each of these is not empty if this release has that part.
*/}}

{{- define "mizzen.isRemote" -}}
{{ if or (eq .Values.profile "remote") (.Values.istiodRemote).enabled }}true{{ end }}
{{- end }}

{{- define "mizzen.hasPods" -}}
{{ if not (include "mizzen.isRemote" .) }}true{{ end }}
{{- end }}

{{/* Whether Mizzen is a client of this cluster under its own account. */}}
{{- define "mizzen.isConfigCluster" -}}
{{ if include "mizzen.isRemote" . | empty | ternary (empty .Values.kubeconfigSecret) .Values.global.configCluster }}true{{ end }}
{{- end }}

{{- define "mizzen.hasConfig" -}}
{{ if not .Values.readOnly }}{{ include "mizzen.isConfigCluster" . }}{{ end }}
{{- end }}

{{- define "mizzen.hasInjection" -}}
{{ if not (or .Values.readOnly .Values.kubeconfigSecret) }}true{{ end }}
{{- end }}

{{/* Whether Mizzen knows this cluster only through a remote secret. */}}
{{- define "mizzen.isLed" -}}
{{ if not .Values.global.configCluster }}{{ include "mizzen.isRemote" . }}{{ end }}
{{- end }}

{{/* The injector's own values name the config cluster, so another must say which it is. */}}
{{- define "mizzen.injectionPath" -}}
{{- $global := .Values.global }}
{{- if (.Values.istiodRemote).injectionPath -}}
{{ .Values.istiodRemote.injectionPath }}
{{- else if include "mizzen.isLed" . -}}
/inject/cluster/{{ $global.multiCluster.clusterName }}{{ with $global.network }}/net/{{ . }}{{ end }}
{{- else -}}
/inject
{{- end }}
{{- end }}
