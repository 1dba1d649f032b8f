apiVersion: v1
kind: Service
metadata:
  name: shelf
  namespace: shop
  labels: {istio.io/use-waypoint: waypoint}
spec:
  clusterIP: 10.96.0.10
  selector: {app: shelf}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: arrivals, namespace: shop}
spec:
  clusterIP: 10.96.0.11
  selector: {app: arrivals}
  ports: [{name: http, port: 80, targetPort: 8080}]
