{{- if and (not .Values.readOnly) (include "mizzen.hasPods" .) }}
{{- /* istioctl finds revision tags by their Services. */}}
{{- range $tag := prepend (.Values.revisionTags | default list) "" }}
{{- $metadata := dict "root" $ "labels" (dict "istio" "pilot") "annotations" $.Values.serviceAnnotations }}
{{- if $tag }}
  {{- $_ := set $metadata "name" (print "istiod-revision-tag-" $tag) }}
  {{- $_ = set $metadata.labels "istio.io/tag" $tag }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "mizzen.metadata" $metadata }}
spec:
  selector: {{- include "mizzen.selector" $ | fromYaml | merge (dict "app" "istiod") | toYaml | nindent 4 }}
  ports:
    {{- if $.Values.plaintextXds }}
    - {name: grpc-xds, port: 15010, targetPort: 15010, protocol: TCP}
    {{- end }}
    - {name: https-dns, port: 15012, targetPort: 15012, protocol: TCP}
    - {name: https-webhook, port: 443, targetPort: 15017, protocol: TCP}
    - {name: http-monitoring, port: 15014, targetPort: 15014, protocol: TCP}
  {{- range $field := list "ipFamilyPolicy" "ipFamilies" "trafficDistribution" }}
  {{- with get $.Values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
