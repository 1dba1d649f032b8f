apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: istio-system}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  clusterIP: 10.96.0.20
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: tls, port: 443, targetPort: 8443}
    - {name: tcp, port: 7000, targetPort: 8080}
    - {name: http-secure, port: 444, targetPort: 8443}
---
apiVersion: v1
kind: Service
metadata: {name: istio-ingressgateway, namespace: istio-system}
spec:
  type: LoadBalancer
  clusterIP: 10.96.0.21
  selector: {istio: ingressgateway}
  ports:
    # For Istio's Gateway and for Ingresses.
    - {name: http, port: 80, targetPort: 8080}
    - {name: https, port: 443, targetPort: 8443}
    - {name: tcp, port: 9000, targetPort: 9000}
    # For Gateway API.
    - {name: http-api, port: 81, targetPort: 8081}
    - {name: https-api, port: 444, targetPort: 8444}
    - {name: tcp-api, port: 9001, targetPort: 9001}
    - {name: https-granted, port: 445, targetPort: 8445}
status: {loadBalancer: {ingress: [{ip: 203.0.113.10}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sds, namespace: istio-system}
rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sds, namespace: istio-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sds}
subjects: [{kind: ServiceAccount, name: istio-ingressgateway, namespace: istio-system}]
