# The pod is an instance of a waypoint, whose class says how connections are handed to it.
pod: {metadata: {labels: {gateway.networking.k8s.io/gateway-name: waypoint}}}
given:
  - apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    metadata: {name: waypoint, namespace: $name}
    spec:
      gatewayClassName: $name
      listeners: [{name: mesh, port: 15008, protocol: HBONE}]
    status: {addresses: [{type: IPAddress, value: 10.96.$n.50}]}
object:
  apiVersion: gateway.networking.k8s.io/v1
  kind: GatewayClass
  metadata: {name: $name, annotations: {ambient.istio.io/waypoint-inbound-binding: PROXY/15088}}
  spec: {controllerName: example.com/waypoints}
shown_in: {address: Kubernetes//Pod/$name/app}
absent: {workload: {applicationTunnel: null}}
created: {workload: {applicationTunnel: {protocol: PROXY, port: 15088}}}
edit: {metadata: {annotations: {ambient.istio.io/waypoint-inbound-binding: PROXY/15089}}}
edited: {workload: {applicationTunnel: {protocol: PROXY, port: 15089}}}
irrelevant_edit: {spec: {description: changed}}
