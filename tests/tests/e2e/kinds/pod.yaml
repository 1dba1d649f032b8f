object:
  apiVersion: v1
  kind: Pod
  metadata:
    name: cart
    namespace: $name
    labels: {app: cart, version: v2}
    annotations: {ambient.istio.io/redirection: enabled}
  spec:
    nodeName: node-7
    serviceAccountName: shopper
    containers: [{name: app, image: "cart:1"}]
  status:
    phase: Running
    podIP: 10.0.$n.2
    podIPs: [{ip: 10.0.$n.2}]
    conditions: [{type: Ready, status: "True"}]
shown_in: {address: Kubernetes//Pod/$name/cart}
absent: null
created:
  workload:
    uid: Kubernetes//Pod/$name/cart
    name: cart
    namespace: $name
    addresses: [10.0.$n.2]
    node: node-7
    serviceAccount: shopper
    tunnelProtocol: HBONE
    canonicalName: cart
    canonicalRevision: v2
    clusterId: Kubernetes
    status: null
edit: {status: {conditions: [{type: Ready, status: "False"}]}}
edited: {workload: {status: UNHEALTHY}}
irrelevant_edit:
  metadata: {labels: {unselected: changed}}
  status: {message: changed}
