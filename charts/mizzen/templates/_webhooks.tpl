{{/*
What every webhook has, from the root context, a path, and any URL and caBundle. Mizzen adds the
caBundle and changes nothing else, so it and Helm never contest a field.
*/}}
{{- define "mizzen.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Fail
clientConfig:
  {{- with .caBundle }}
  caBundle: {{ toJson . }}
  {{- end }}
  {{- if .url }}
  url: {{ toJson .url }}
  {{- else }}
  service:
    name: {{ include "mizzen.name" .root | toJson }}
    namespace: {{ .root.Release.Namespace | toJson }}
    path: {{ toJson .path }}
    port: 443
  {{- end }}
{{- end }}

{{/*
The ways to choose the revision or tag `.choice`, each with the labels that it asks of a namespace
and of a pod. No pod matches two, here or in another revision.
*/}}
{{- define "mizzen.injectionChoices" -}}
{{- $chosen := dict "key" "istio.io/rev" "operator" "In" "values" (list .choice) | toJson }}
{{- $noRevision := "{key: istio.io/rev, operator: DoesNotExist}" }}
{{- $noSwitch := "{key: istio-injection, operator: DoesNotExist}" }}
{{- $willing := `{key: sidecar.istio.io/inject, operator: NotIn, values: ["false"]}` -}}
rev.namespace:
  namespace: [{{ $chosen }}, {{ $noSwitch }}]
  pod: [{{ $willing }}]
rev.object:
  namespace: [{{ $noRevision }}, {{ $noSwitch }}]
  pod: [{{ $chosen }}, {{ $willing }}]
{{- if eq .choice "default" }}
namespace:
  namespace: [{key: istio-injection, operator: In, values: [enabled]}]
  pod: [{{ $willing }}]
object:
  namespace: [{{ $noRevision }}, {{ $noSwitch }}]
  pod: [{{ $noRevision }}, {key: sidecar.istio.io/inject, operator: In, values: ["true"]}]
{{- if .everywhere }}
auto:
  namespace:
    - {{ $noRevision }}
    - {{ $noSwitch }}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, kube-public, kube-node-lease, local-path-storage]
  pod: [{{ $noRevision }}, {key: sidecar.istio.io/inject, operator: DoesNotExist}]
{{- end }}
{{- end }}
{{- end }}
