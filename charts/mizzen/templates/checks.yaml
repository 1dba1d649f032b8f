{{- /* Values that would install, and then leave pods refused or in the wrong cluster. */}}
{{- $global := .Values.global }}
{{- $remote := .Values.istiodRemote | default dict }}
{{- if include "mizzen.isRemote" . }}
  {{- range $name := list "readOnly" "kubeconfigSecret" }}
    {{- if get $.Values $name }}
      {{- fail (printf "%s is for Mizzen's pods, and a remote cluster has none" $name) }}
    {{- end }}
  {{- end }}
  {{- if not (or $global.remotePilotAddress $remote.injectionURL) }}
    {{- fail "a remote cluster needs global.remotePilotAddress or istiodRemote.injectionURL" }}
  {{- end }}
  {{- if and $global.configCluster $global.configValidation (not (or $global.remotePilotAddress (.Values.base).validationURL)) }}
    {{- fail "a config cluster needs global.remotePilotAddress or base.validationURL" }}
  {{- end }}
  {{- if not $global.configCluster }}
    {{- if eq .Values.profile "ambient" }}
      {{- fail "profile=ambient needs Mizzen in this cluster, or global.configCluster" }}
    {{- end }}
    {{- $name := $global.multiCluster.clusterName }}
    {{- $target := $remote.injectionURL | default (include "mizzen.injectionPath" .) }}
    {{- $naming := printf "(/|:ENV:)(cluster|ISTIO_META_CLUSTER_ID)[/=]%s(/|:ENV:|$)" (regexQuoteMeta $name | default "[^/:]+") }}
    {{- if not (or $name $remote.injectionURL $remote.injectionPath) }}
      {{- fail "a remote cluster needs global.multiCluster.clusterName, as in its remote secret" }}
    {{- else if not (regexMatch $naming $target) }}
      {{- fail (printf "%s must name this cluster, as in /inject/cluster/%s" $target ($name | default "NAME")) }}
    {{- end }}
  {{- end }}
{{- else if and $global.remotePilotAddress (not .Values.kubeconfigSecret) }}
  {{- fail "global.remotePilotAddress needs profile=remote or istiodRemote.enabled" }}
{{- end }}
