# Each object lists under `expect` the type, status, reason and generation of its conditions.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: waypoint, namespace: shop}
spec:
  gatewayClassName: istio-waypoint
  listeners: [{name: mesh, port: 15008, protocol: HBONE}]
status: {addresses: [{type: IPAddress, value: 10.96.9.9}]}
---
apiVersion: v1
kind: Service
metadata: {name: bound, namespace: shop, labels: {istio.io/use-waypoint: waypoint}}
spec: {ports: [{port: 80}]}
expect: [istio.io/WaypointBound True WaypointAccepted 0]
---
apiVersion: v1
kind: Service
metadata: {name: plain, namespace: shop}
spec: {ports: [{port: 80}]}
expect: []
---
apiVersion: v1
kind: Service
metadata: {name: waiting, namespace: shop, labels: {istio.io/use-waypoint: absent}}
spec: {ports: [{port: 80}]}
expect: [istio.io/WaypointBound False WaypointIsNotReady 0]
---
apiVersion: v1
kind: Service
metadata:
  name: stranger
  namespace: default
  labels: {istio.io/use-waypoint: waypoint, istio.io/use-waypoint-namespace: shop}
spec: {ports: [{port: 80}]}
expect: [istio.io/WaypointBound False AttachmentDenied 0]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: wildcard, namespace: shop}
spec: {hosts: ["*.example.com"], ports: [{name: http, number: 80, protocol: HTTP}]}
expect: [istio.io/WaypointMissing True NoWaypointForWildcardService 0]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: racing
  namespace: shop
  labels: {istio.io/use-waypoint: absent}
  annotations: {istio.io/connect-strategy: RACE_FIRST_TCP_CONNECT}
spec: {hosts: [a.example.com], resolution: DNS, ports: [{name: tcp, number: 90, protocol: TCP}]}
expect:
  - istio.io/WaypointBound False WaypointIsNotReady 0
  - istio.io/WaypointMissing True NoWaypointForRacingConnectStrategy 0
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: machine, namespace: shop, labels: {istio.io/use-waypoint: waypoint}}
spec: {address: 10.1.0.1}
expect: [istio.io/WaypointBound False UnsupportedTrafficType 0]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: connections, namespace: shop}
spec: {rules: [{from: [{source: {namespaces: [shop]}}]}]}
expect: [ZtunnelAccepted True Accepted 1]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: requests, namespace: shop}
spec: {action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]}
expect: [ZtunnelAccepted True UnsupportedValue 1]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: on-gateway, namespace: shop}
spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}]}
expect: [WaypointAccepted True Accepted 1]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: on-plain, namespace: shop}
spec: {targetRefs: [{group: "", kind: Service, name: plain}]}
expect: [WaypointAccepted False AncestorNotBound 1]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: on-nothing, namespace: shop}
spec: {targetRefs: [{group: networking.istio.io, kind: ServiceEntry, name: absent}]}
expect: [WaypointAccepted False TargetNotFound 1]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: on-some, namespace: shop}
spec: {targetRefs: [{group: "", kind: Service, name: bound}, {group: "", kind: Service, name: plain}]}
expect: [WaypointAccepted True PartiallyInvalid 1]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: on-class, namespace: shop}
spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: GatewayClass, name: istio-waypoint}]}
expect: [WaypointAccepted False Invalid 1]
---
# istiod reports on only one of the policies that ztunnel does not get, so it fails one of these two.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: audit, namespace: shop}
spec: {action: AUDIT, rules: [{}]}
expect: [ZtunnelAccepted False UnsupportedValue 1]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: dry-run, namespace: shop, annotations: {istio.io/dry-run: "true"}}
spec: {rules: [{}]}
expect: [ZtunnelAccepted False UnsupportedValue 1]
