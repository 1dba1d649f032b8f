given:
  - apiVersion: v1
    kind: Service
    metadata: {name: database, namespace: $name}
    spec: {ports: [{name: tcp, port: 5432}]}
object:
  apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: outside, namespace: $name, labels: {kubernetes.io/service-name: database}}
  addressType: IPv4
  ports: [{name: tcp, port: 6432}]
  endpoints: [{addresses: [10.9.$n.1], conditions: {ready: true}}]
shown_in: {address: Kubernetes/discovery.k8s.io/EndpointSlice/$name/outside/10.9.$n.1}
absent: null
created:
  workload:
    addresses: [10.9.$n.1]
    networkMode: HOST_NETWORK
    services:
      $name/database.$name.svc.cluster.local: {ports: [{servicePort: 5432, targetPort: 6432}]}
edit: {ports: [{name: tcp, port: 7432}]}
edited:
  workload:
    services:
      $name/database.$name.svc.cluster.local: {ports: [{servicePort: 5432, targetPort: 7432}]}
irrelevant_edit: {metadata: {annotations: {example.com/note: changed}}}
