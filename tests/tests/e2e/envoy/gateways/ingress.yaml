apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: istio}
spec: {controller: istio.io/ingress-controller}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, namespace: shop}
spec:
  ingressClassName: istio
  tls: [{hosts: [ingress.example], secretName: ingress}]
  rules:
    - host: ingress.example
      http:
        paths:
          - {path: /, pathType: Exact, backend: {service: {name: web, port: {number: 80}}}}
          - {path: /cart, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
