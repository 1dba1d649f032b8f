apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shelf, namespace: shop}
spec:
  parentRefs: [{group: "", kind: Service, name: shelf, port: 80}]
  rules:
  - matches: [{path: {value: /new}}]
    backendRefs: [{name: arrivals, port: 80}]
  - backendRefs: [{name: shelf, port: 80}]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: no-admin, namespace: shop}
spec:
  targetRefs: [{group: "", kind: Service, name: shelf}]
  action: DENY
  rules: [{to: [{operation: {paths: ["/admin/*"], ports: ["80"]}}]}]
