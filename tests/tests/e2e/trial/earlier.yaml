# Each variable of the compatibility profiles changes what a sidecar in `shop` is sent for these.
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: default, namespace: shop}
spec: {egress: [{hosts: ["./*"]}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: web, namespace: shop}
spec:
  hosts: [web]
  http: [{route: [{destination: {host: kubernetes.default.svc.cluster.local}}], mirror: {host: web}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: alpha}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: rival, namespace: alpha}
spec: {hosts: [kubernetes.default.svc.cluster.local], ports: [{number: 8080, name: http, protocol: HTTP}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shared, namespace: istio-system}
data:
  mesh: |
    connectTimeout: 7s
    tcpKeepalive: {probes: 3, time: 5s}
    defaultProviders: {metrics: [prometheus]}
    extensionProviders: [{name: console, envoyFileAccessLog: {path: /dev/stderr}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: istio, namespace: istio-system}
data:
  mesh: |
    tcpKeepalive: {probes: 5}
    defaultProviders: {accessLogging: [console]}
