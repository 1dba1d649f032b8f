apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {istio: ingressgateway}
  servers:
    - {port: {name: http, number: 80, protocol: HTTP}, hosts: [istio.example]}
    - port: {name: https, number: 443, protocol: HTTPS}
      hosts: [istio.example]
      tls: {mode: SIMPLE, credentialName: istio}
    - port: {name: mutual, number: 443, protocol: HTTPS}
      hosts: [mutual.example]
      tls: {mode: MUTUAL, credentialName: mutual}
    - port: {name: tls, number: 443, protocol: TLS}
      hosts: [through.example]
      tls: {mode: PASSTHROUGH}
    - {port: {name: tcp, number: 9000, protocol: TCP}, hosts: [tcp.example]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: web, namespace: shop}
spec:
  gateways: [edge]
  hosts: [istio.example, mutual.example]
  http: [{route: [{destination: {host: web, port: {number: 80}}}]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: through, namespace: shop}
spec:
  gateways: [edge]
  hosts: [through.example]
  tls:
    - match: [{port: 443, sniHosts: [through.example]}]
      route: [{destination: {host: web, port: {number: 443}}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: tcp, namespace: shop}
spec:
  gateways: [edge]
  hosts: [tcp.example]
  tcp: [{match: [{port: 9000}], route: [{destination: {host: web, port: {number: 7000}}}]}]
