apiVersion: v1
kind: Secret
metadata: {name: east, namespace: istio-system, labels: {istio/multiCluster: "true"}}
stringData: {east: "users: [{name: east, user: {tokenFile: token}}]"}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: agents, namespace: shop}
spec: {gatewayClassName: istio-agentgateway, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}
---
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: shop}
spec:
  containers: [{name: app, image: app, env: [{name: XDS_SERVER, value: "istiod.istio-system:15010"}]}]
