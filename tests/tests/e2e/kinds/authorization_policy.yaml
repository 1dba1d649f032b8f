object:
  apiVersion: security.istio.io/v1
  kind: AuthorizationPolicy
  metadata: {name: no-admin, namespace: $name}
  spec:
    action: DENY
    rules: [{to: [{operation: {ports: ["9000"]}}]}]
shown_in: {authorization: $name/no-admin}
absent: null
created:
  name: no-admin
  namespace: $name
  scope: NAMESPACE
  action: DENY
  groups: [{rules: [{matches: [{destinationPorts: [9000]}]}]}]
edit: {spec: {rules: [{from: [{source: {namespaces: [guest-*]}}]}]}}
edited: {groups: [{rules: [{matches: [{namespaces: [{prefix: guest-}]}]}]}]}
irrelevant_edit: {metadata: {annotations: {example.com/note: changed}}}
