apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: front-door
  namespace: demo
spec:
  # The label that bootstrap.yaml gives Envoy.
  selector: {istio: front-door}
  servers:
    - port: {name: http, number: 8000, protocol: HTTP}
      bind: 127.0.0.1
      hosts: ["*"]
