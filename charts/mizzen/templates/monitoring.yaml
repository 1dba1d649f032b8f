{{- $monitoring := .Values.monitoring | default dict }}
{{- if include "mizzen.hasPods" . }}
{{- if ($monitoring.podMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "mizzen.metadata" (dict "root" . "labels" $monitoring.podMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "mizzen.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http-monitoring
{{- end }}
{{- if ($monitoring.alerts).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "mizzen.metadata" (dict "root" . "labels" $monitoring.alerts.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if ($monitoring.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "mizzen.metadata" (dict "root" . "name" (print (include "mizzen.name" .) "-dashboard") "labels" $monitoring.dashboard.labels) }}
data:
  mizzen.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
