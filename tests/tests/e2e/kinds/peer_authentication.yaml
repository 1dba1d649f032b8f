object:
  apiVersion: security.istio.io/v1
  kind: PeerAuthentication
  metadata: {name: strict, namespace: $name}
  spec:
    selector: {matchLabels: {app: app}}
    mtls: {mode: STRICT}
shown_in: {address: Kubernetes//Pod/$name/app}
absent: {workload: {authorizationPolicies: null}}
created: {workload: {authorizationPolicies: [istio-system/istio_converted_static_strict]}}
edit: {spec: {portLevelMtls: {"9090": {mode: PERMISSIVE}}}}
edited: {workload: {authorizationPolicies: [$name/converted_peer_authentication_strict]}}
irrelevant_edit: {metadata: {annotations: {example.com/note: changed}}}
