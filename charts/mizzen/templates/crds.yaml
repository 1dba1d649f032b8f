{{- /* Each is annotated so that Helm keeps it: deleting one deletes every resource of its kind. */}}
{{- if and .Values.crds.install (include "mizzen.hasInjection" .) }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
