{{/* The container's variables that have a fixed value, in JSON. `env` has the last word. */}}
{{- define "mizzen.environment" -}}
{{- $values := .Values }}
{{- $ztunnelNamespace := $values.trustedZtunnelNamespace | default .Release.Namespace }}
{{- $variables := dict
  "REVISION" (include "mizzen.revision" .)
  "CLUSTER_ID" ($values.global.multiCluster.clusterName | default "Kubernetes")
  "PILOT_ENABLE_AMBIENT" (eq $values.profile "ambient")
  "CA_TRUSTED_NODE_ACCOUNTS" (print $ztunnelNamespace "/" ($values.trustedZtunnelName | default "ztunnel"))
  "TOKEN_AUDIENCES" $values.global.sds.token.aud
  "PILOT_CA_CERT_CONFIGMAP" ($values.global.trustBundleName | default "istio-ca-root-cert")
  "PILOT_CRL_CONFIGMAP" ($values.crlConfigMapName | default "istio-ca-crl")
  "PILOT_TRACE_SAMPLING" $values.traceSampling }}
{{- if $values.global.externalIstiod }}
  {{- $_ := set $variables "EXTERNAL_ISTIOD" true }}
{{- end }}
{{- /* Mizzen would put its own roots in place of a bundle that is given. */}}
{{- if ($values.istiodRemote).injectionCABundle }}
  {{- $_ := set $variables "INJECTION_WEBHOOK_CONFIG_NAME" "" }}
{{- end }}
{{- if ($values.base).validationCABundle }}
  {{- $_ := set $variables "VALIDATION_WEBHOOK_CONFIG_NAME" "" }}
{{- end }}
{{- range $name, $value := $values.env }}
  {{- $_ := set $variables $name $value }}
{{- end }}
{{- if $values.readOnly }}
  {{- $_ := set $variables "ENABLE_CA_SERVER" false }}
{{- end }}
{{- range $name, $value := $variables }}
  {{- /* toString would write a million as 1e+06. */}}
  {{- $_ := set $variables $name (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* Not empty if the pod issues certificates, and so may hold the CA's key. */}}
{{- define "mizzen.isAuthority" -}}
{{ include "mizzen.isOn" (get (include "mizzen.environment" . | fromJson) "ENABLE_CA_SERVER") }}
{{- end }}

{{/* Not empty unless this value turns off a variable that is on by default. */}}
{{- define "mizzen.isOn" -}}
{{ if not (has (lower .) (list "false" "f" "0")) }}true{{ end }}
{{- end }}
