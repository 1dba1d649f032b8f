{{- $agent := list
  (dict "apiGroups" (list "") "resources" (list "pods" "namespaces") "verbs" (list "get" "list" "watch"))
  (dict "apiGroups" (list "") "resources" (list "pods/status") "verbs" (list "patch"))
  (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (.Values.removeTaint | default false | ternary (list "get" "patch") (list "get"))) }}
{{- $minting := list
  (dict "apiGroups" (list "") "resources" (list "serviceaccounts/token") "resourceNames" (list "mizzen-node-plugin") "verbs" (list "create")) }}
{{- /* The plugin's token lies on each node, so it can only read. */}}
{{- $plugin := list
  (dict "apiGroups" (list "") "resources" (list "pods" "namespaces") "verbs" (list "get")) }}
{{- $leaving := list
  (dict "apiGroups" (list "apps") "resources" (list "daemonsets") "resourceNames" (list "mizzen-node") "verbs" (list "get")) }}
{{- $accounts := dict
  "mizzen-node" (dict "ClusterRole" $agent "Role" (concat $minting $leaving))
  "mizzen-node-plugin" (dict "ClusterRole" $plugin "Role" $leaving) }}
{{- range $name, $roles := $accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "mizzen-node.labels" $ | nindent 4 }}
{{- range $kind, $rules := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "mizzen-node.labels" $ | nindent 4 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "mizzen-node.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
