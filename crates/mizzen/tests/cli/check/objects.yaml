# What is wrong with objects taken alone. Each `<-` gives the findings of its line.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: spelling
  namspace: shop # <- unknown-field:error
spec:
  hosts: [cart]
  http:
    - timeot: 1s # <- unknown-field:error
      directResponse: {status: 200}
      mirrorPercent: 1 # <- deprecated:warning
      match:
        - uri: {prefix: /a}
        - uri: {prefix: /a/b} # <- shadowed-route:warning
        - {uri: {exact: /ab}, method: {exact: GET}} # <- shadowed-route:warning
        - {uri: {prefix: /ab}, ignoreUriCase: true}
        - {uri: {exact: /b}, method: {exact: GET}}
        - uri: {prefix: /b}
    - directResponse:
        status: 99 # <- invalid:error
    - directResponse: {status: 200} # <- shadowed-route:warning
---
apiVersion: networking.istio.io/v1
kind: VirtualServce # <- unknown-kind:error
metadata: {name: kind}
---
apiVersion: networking.istio.io/v2 # <- unknown-kind:error
kind: Sidecar
metadata: {name: version}
spec:
  egress:
    - hosts:
        - "*/*"
        - "./*" # <- doubtful:warning
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: empty}
spec:
  selector: {} # <- doubtful:warning differs-from-istiod:warning
---
apiVersion: v1
kind: ConfigMap
metadata: {name: istio, namespace: istio-system}
data:
  meshNetworks: "networks: {west: {gateway: []}}" # <- not-honoured:warning
---
apiVersion: v1
kind: Service
metadata:
  name: cart
  annotations:
    networking.istio.io/exportToo: "*" # <- unknown-annotation:warning
    sidecar.istio.io/logLevel: info # <- misplaced-annotation:warning
spec:
  ports:
    - port: 80 # <- undeclared-protocol:note
status:
  conditions:
    - {type: istio.io/WaypointBound, status: "False", reason: Gone} # <- failing-condition:warning
---
apiVersion: v1
kind: Service
metadata:
  name: spared
  annotations: {galley.istio.io/analyze-suppress: "IST0118, unknown-annotation", istio.io/no: "no"}
spec: {ports: [{port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: anywhere}
spec:
  hosts: [db.example]
  ports:
    - {number: 5432, name: db, protocol: TCP} # <- missing-address:warning
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grpcroutes.gateway.networking.k8s.io
  annotations:
    gateway.networking.k8s.io/bundle-version: v1.0.0 # <- old-definition:warning
---
apiVersion: telemetry.istio.io/v1
kind: Telemetry
metadata: {name: logs}
spec:
  accessLogging:
    - providers: [{name: nobody}] # <- unusable-provider:warning
    - match: {mode: CLIENT} # <- unusable-provider:note
