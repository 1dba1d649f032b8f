object:
  apiVersion: v1
  kind: Node
  metadata:
    name: $name
    labels: {topology.kubernetes.io/region: north, topology.kubernetes.io/zone: north-a}
shown_in: {address: Kubernetes//Pod/$name/app}
absent: {workload: {locality: null}}
created: {workload: {locality: {region: north, zone: north-a}}}
edit: {metadata: {labels: {topology.kubernetes.io/zone: north-b}}}
edited: {workload: {locality: {region: north, zone: north-b}}}
irrelevant_edit:
  metadata: {labels: {disk: ssd}}
  status: {conditions: [{type: Ready, status: "True"}]}
