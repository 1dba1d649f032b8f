object:
  apiVersion: networking.istio.io/v1
  kind: WorkloadEntry
  metadata: {name: machine, namespace: $name}
  spec: {address: 10.8.$n.1, serviceAccount: ledger, labels: {app: ledger}, weight: 3}
shown_in: {address: Kubernetes/networking.istio.io/WorkloadEntry/$name/machine}
absent: null
created:
  workload: {addresses: [10.8.$n.1], serviceAccount: ledger, canonicalName: ledger, capacity: 3}
edit: {spec: {address: 10.8.$n.2}}
edited: {workload: {addresses: [10.8.$n.2]}}
irrelevant_edit: {metadata: {annotations: {example.com/note: changed}}}
