# With no cluster, nothing schedules pods or gives them addresses, so these carry their own status.
# In a cluster the node agent adds the redirection annotation.
apiVersion: v1
kind: Pod
metadata:
  name: storefront
  namespace: shop
  labels: {app: storefront, version: v1}
  annotations: {ambient.istio.io/redirection: enabled}
spec:
  serviceAccountName: storefront
  nodeName: node-a
  containers:
    - name: storefront
      image: shop/storefront:v1
      ports: [{name: http, containerPort: 8080}]
status:
  podIP: 10.244.0.10
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog-v1
  namespace: shop
  labels: {app: catalog, version: v1}
  annotations: {ambient.istio.io/redirection: enabled}
spec:
  serviceAccountName: catalog
  nodeName: node-a
  containers:
    - name: catalog
      image: shop/catalog:v1
      ports: [{name: http, containerPort: 8080}]
status:
  podIP: 10.244.0.11
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog-v2
  namespace: shop
  labels: {app: catalog, version: v2}
  annotations: {ambient.istio.io/redirection: enabled}
spec:
  serviceAccountName: catalog
  nodeName: node-b
  containers:
    - name: catalog
      image: shop/catalog:v2
      ports: [{name: http, containerPort: 8080}]
status:
  podIP: 10.244.1.11
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: orders
  namespace: shop
  labels: {app: orders, version: v1}
  annotations: {ambient.istio.io/redirection: enabled}
spec:
  serviceAccountName: orders
  nodeName: node-b
  containers:
    - name: orders
      image: shop/orders:v1
      ports: [{name: grpc, containerPort: 9000}]
status:
  podIP: 10.244.1.12
  conditions: [{type: Ready, status: "True"}]
