{{- if and .Values.autoscaleEnabled (not .Values.readOnly) (include "mizzen.hasPods" .) }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "mizzen.metadata" (dict "root" .) }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "mizzen.name" . | toJson }}}
  minReplicas: {{ int .Values.autoscaleMin }}
  maxReplicas: {{ int .Values.autoscaleMax }}
  metrics:
    {{- range $resource := list "cpu" "memory" }}
    {{- with (get $.Values $resource | default dict).targetAverageUtilization }}
    - type: Resource
      resource:
        name: {{ $resource }}
        target: {type: Utilization, averageUtilization: {{ int . }}}
    {{- end }}
    {{- end }}
  {{- with .Values.autoscaleBehavior }}
  behavior: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
