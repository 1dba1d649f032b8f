apiVersion: v1
kind: Secret
metadata: {name: east, namespace: istio-system, labels: {istio/multiCluster: "true"}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: east-west, namespace: shop}
spec: {gatewayClassName: istio-east-west, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadGroup
metadata: {name: machines, namespace: shop}
spec: {template: {}}
---
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: shop}
spec:
  containers: [{name: app, image: app, env: [{name: XDS_SERVER, value: "istiod.istio-system:15010"}]}]
