{{- $values := .Values }}
{{- $fewest := ternary $values.autoscaleMin $values.replicaCount $values.autoscaleEnabled | int }}
{{- /* A budget for a lone replica would block the draining of its node. */}}
{{- if and $values.global.defaultPodDisruptionBudget.enabled (gt $fewest 1) (not $values.readOnly) (include "mizzen.hasPods" .) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "mizzen.metadata" (dict "root" .) }}
spec:
  selector:
    matchLabels: {{- include "mizzen.selector" . | nindent 6 }}
  {{- $bound := hasKey $values.pdb "maxUnavailable" | ternary "maxUnavailable" "minAvailable" }}
  {{ $bound }}: {{ get $values.pdb $bound | toJson }}
  unhealthyPodEvictionPolicy: {{ $values.pdb.unhealthyPodEvictionPolicy | default "AlwaysAllow" | toJson }}
{{- end }}
