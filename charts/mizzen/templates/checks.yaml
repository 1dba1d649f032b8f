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
  {{- if not (or $global.configCluster $global.multiCluster.clusterName $remote.injectionURL $remote.injectionPath) }}
    {{- fail "a remote cluster needs global.multiCluster.clusterName, as in its remote secret" }}
  {{- end }}
{{- else if and $global.remotePilotAddress (not .Values.kubeconfigSecret) }}
  {{- fail "global.remotePilotAddress needs profile=remote or istiodRemote.enabled" }}
{{- end }}
