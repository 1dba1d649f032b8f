apiVersion: v1
kind: Service
metadata:
  name: storefront
  namespace: shop
spec:
  clusterIP: 10.96.0.10
  selector:
    app: storefront
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: v1
kind: Service
metadata:
  name: catalog
  namespace: shop
spec:
  clusterIP: 10.96.0.11
  trafficDistribution: PreferSameZone
  selector:
    app: catalog
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: v1
kind: Service
metadata:
  name: orders
  namespace: shop
spec:
  clusterIP: 10.96.0.12
  selector:
    app: orders
  ports:
    - name: grpc
      port: 9000
---
# The payment provider is outside the cluster.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: payments
  namespace: shop
spec:
  hosts: [payments.example.com]
  addresses: [192.0.2.10]
  resolution: DNS
  ports:
    - name: https
      number: 443
      protocol: TLS
