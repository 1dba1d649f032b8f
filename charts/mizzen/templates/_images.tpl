{{- define "mizzen.image" -}}
{{- $values := .Values -}}
{{- if contains "/" $values.image -}}
{{ $values.image }}
{{- else -}}
{{ with $values.hub | default $values.global.hub }}{{ trimSuffix "/" . }}/{{ end -}}
{{ $values.image }}:{{ $values.tag | default .Chart.AppVersion }}
{{- end -}}
{{ with $values.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "mizzen.variant" -}}
{{ .Values.global.proxy.variant | default .Values.global.variant | default (eq .Values.profile "ambient" | ternary "distroless" "") }}
{{- end }}

{{/* `global` as the injector reads it, in JSON. */}}
{{- define "mizzen.global" -}}
{{- $global := deepCopy .Values.global }}
{{- $_ := set $global "istioNamespace" .Release.Namespace }}
{{- $_ = set $global "hub" ($global.hub | default "registry.istio.io/release" | trimSuffix "/") }}
{{- $_ = set $global "variant" (include "mizzen.variant" .) }}
{{- /* Helm removes a value that is null, and the injector would put its default back. */}}
{{- range list $global.proxy $global.waypoint }}
  {{- if and . (not .resources) }}{{ $_ = set . "resources" dict }}{{ end }}
{{- end }}
{{- /* The injector leaves a whole name as it is. */}}
{{- if and (contains "/" $global.proxy.image) $global.proxy.digest }}
  {{- $_ = set $global.proxy "image" (print $global.proxy.image "@" $global.proxy.digest) }}
  {{- $_ = unset $global.proxy "digest" }}
{{- end }}
{{- /* The init container runs the proxy's image, unless it is given a whole name of its own. */}}
{{- if not (contains "/" $global.proxy_init.image) }}
  {{- $_ = set $global.proxy_init "image" $global.proxy.image }}
{{- end }}
{{- toJson $global }}
{{- end }}
