given:
  - &gateway
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: first, namespace: $name, labels: {istio.io/waypoint-for: all}}
    spec:
      gatewayClassName: unmanaged
      listeners: [{name: mesh, port: 15008, protocol: HBONE}]
    status: {addresses: [{type: IPAddress, value: 10.96.$n.50}]}
  - <<: *gateway
    metadata: {name: second, namespace: $name, labels: {istio.io/waypoint-for: all}}
    status: {addresses: [{type: IPAddress, value: 10.96.$n.51}]}
object:
  apiVersion: v1
  kind: Namespace
  metadata: {name: $name, labels: {istio.io/use-waypoint: first}}
shown_in: {address: Kubernetes//Pod/$name/app}
absent: {workload: {waypoint: null}}
created: {workload: {waypoint: {address: {address: 10.96.$n.50}}}}
edit: {metadata: {labels: {istio.io/use-waypoint: second}}}
edited: {workload: {waypoint: {address: {address: 10.96.$n.51}}}}
irrelevant_edit: {metadata: {labels: {team: changed}}}
