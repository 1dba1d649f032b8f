{{- /* It has the name that proxies dial and that Mizzen's certificate covers. */}}
{{- $address := .Values.global.remotePilotAddress }}
{{- if and (include "mizzen.isRemote" .) $address }}
{{- $family := "" }}
{{- if contains ":" $address }}
  {{- $family = "IPv6" }}
{{- else if regexMatch "^[0-9.]+$" $address }}
  {{- $family = "IPv4" }}
{{- end }}
apiVersion: v1
kind: Service
{{ include "mizzen.metadata" (dict "root" . "annotations" .Values.serviceAnnotations) }}
spec:
  ports:
    - {name: tcp-istiod, port: 15012, targetPort: 15012, protocol: TCP}
    - {name: tcp-webhook, port: 443, targetPort: 15017, protocol: TCP}
{{- if not $family }}
  type: ExternalName
  externalName: {{ toJson $address }}
{{- else }}
  {{- $labels := dict "kubernetes.io/service-name" (include "mizzen.name" .) "endpointslice.kubernetes.io/managed-by" .Release.Service }}
  ipFamilies: [{{ $family }}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
{{ include "mizzen.metadata" (dict "root" . "labels" $labels) }}
addressType: {{ $family }}
endpoints:
  - addresses: [{{ toJson $address }}]
ports:
  - {name: tcp-istiod, port: 15012, protocol: TCP}
  - {name: tcp-webhook, port: 15017, protocol: TCP}
{{- end }}
{{- end }}
