apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge-api, namespace: istio-system}
spec:
  gatewayClassName: istio
  # The pods are there already, so none is deployed.
  addresses: [{type: Hostname, value: istio-ingressgateway.istio-system.svc.cluster.local}]
  listeners:
    - {name: http, port: 81, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}
    - name: https
      port: 444
      protocol: HTTPS
      hostname: api.example
      tls: {mode: Terminate, certificateRefs: [{name: api}]}
      allowedRoutes: {namespaces: {from: All}}
    - name: tls
      port: 444
      protocol: TLS
      hostname: through.example
      tls: {mode: Passthrough}
      allowedRoutes: {namespaces: {from: All}}
    - {name: tcp, port: 9001, protocol: TCP, allowedRoutes: {namespaces: {from: All}}}
    - name: granted
      port: 445
      protocol: HTTPS
      hostname: api.example
      tls: {mode: Terminate, certificateRefs: [{name: foreign, namespace: shop}]}
      allowedRoutes: {namespaces: {from: All}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: shop}
spec:
  parentRefs: [{name: edge-api, namespace: istio-system}]
  hostnames: [api.example]
  rules:
    - {matches: [{path: {type: PathPrefix, value: /secure}}], backendRefs: [{name: web, port: 444}]}
    - backendRefs: [{name: web, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: through, namespace: shop}
spec:
  parentRefs: [{name: edge-api, namespace: istio-system, sectionName: tls}]
  hostnames: [through.example]
  rules: [{backendRefs: [{name: web, port: 443}]}]
---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TCPRoute
metadata: {name: tcp, namespace: shop}
spec:
  parentRefs: [{name: edge-api, namespace: istio-system, sectionName: tcp}]
  rules: [{backendRefs: [{name: web, port: 7000}]}]
