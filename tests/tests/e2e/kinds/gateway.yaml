pod: {metadata: {labels: {istio.io/use-waypoint: waypoint}}}
object:
  apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  metadata: {name: waypoint, namespace: $name, labels: {istio.io/waypoint-for: all}}
  spec:
    gatewayClassName: unmanaged
    listeners: [{name: mesh, port: 15008, protocol: HBONE}]
  status: {addresses: [{type: IPAddress, value: 10.96.$n.50}]}
shown_in: {address: Kubernetes//Pod/$name/app}
absent: {workload: {waypoint: null}}
created: {workload: {waypoint: {address: {address: 10.96.$n.50}, hboneMtlsPort: 15008}}}
edit: {status: {addresses: [{type: Hostname, value: waypoint.$name.svc.cluster.local}]}}
edited:
  workload: {waypoint: {hostname: {namespace: $name, hostname: waypoint.$name.svc.cluster.local}}}
irrelevant_edit: {metadata: {annotations: {example.com/note: changed}}}
