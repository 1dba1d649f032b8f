apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: blue
  namespace: demo
spec:
  hosts: [blue.example]
  ports: [{name: http, number: 80, protocol: HTTP, targetPort: 9001}]
  resolution: STATIC
  endpoints: [{address: 127.0.0.1}]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: green
  namespace: demo
spec:
  hosts: [green.example]
  ports: [{name: http, number: 80, protocol: HTTP, targetPort: 9002}]
  resolution: STATIC
  endpoints: [{address: 127.0.0.1}]
