apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: hello
  namespace: demo
spec:
  hosts: [hello.example]
  ports: [{name: http, number: 80, protocol: HTTP}]
  resolution: STATIC
  endpoints:
    - {address: 127.0.0.1, ports: {http: 9001}, labels: {color: blue}}
    - {address: 127.0.0.1, ports: {http: 9002}, labels: {color: green}}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: hello
  namespace: demo
spec:
  host: hello.example
  # Envoy would otherwise wait for certificates, which no agent is here to give.
  trafficPolicy: {tls: {mode: DISABLE}}
  subsets:
    - {name: blue, labels: {color: blue}}
    - {name: green, labels: {color: green}}
