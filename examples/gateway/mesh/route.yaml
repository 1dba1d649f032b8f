apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: shop
  namespace: demo
spec:
  gateways: [front-door]
  hosts: ["*"]
  http:
    - match: [{uri: {prefix: /beta}}]
      route: [{destination: {host: green.example}}]
    - route: [{destination: {host: blue.example}}]
