# A label or annotation is set in the first object of its kind.
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: Node, metadata: {name: one, labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: a}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: cart, namespace: shop, labels: {app: cart}}
  spec: {nodeName: one}
  status: {podIP: 10.0.0.3, conditions: [{type: Ready, status: 'True'}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: edge, namespace: shop, labels: {istio: ingressgateway}}
  status: {podIP: 10.0.0.2, conditions: [{type: Ready, status: 'True'}]}
- apiVersion: v1
  kind: Service
  metadata: {name: cart, namespace: shop, labels: {istio.io/use-waypoint: gate}}
  spec: {clusterIP: 10.96.0.3, selector: {app: cart}, ports: [{name: http, port: 80}]}
- apiVersion: v1
  kind: Service
  metadata: {name: gate, namespace: shop}
  spec: {clusterIP: 10.96.0.9, selector: {app: gate}, ports: [{name: mesh, port: 15008}]}
- apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  metadata: {name: gate, namespace: shop}
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}
  status: {addresses: [{type: Hostname, value: gate.shop.svc.cluster.local}]}
- apiVersion: networking.istio.io/v1
  kind: ServiceEntry
  metadata: {name: pay, namespace: shop}
  spec: {hosts: [pay.example], resolution: DNS, ports: [{name: tcp, number: 90, protocol: TCP}]}
  status: {addresses: [{host: pay.example, value: 240.240.0.1}]}
- apiVersion: networking.istio.io/v1
  kind: WorkloadEntry
  metadata: {name: vm, namespace: shop}
  spec: {address: 192.0.2.1}
- apiVersion: security.istio.io/v1
  kind: AuthorizationPolicy
  metadata: {name: closed, namespace: shop}
  spec: {action: DENY, rules: [{to: [{operation: {ports: ['9']}}]}]}
