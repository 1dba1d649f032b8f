apiVersion: v1
kind: ConfigMap
metadata: {name: istio, namespace: istio-system}
data: {mesh: "discoverySelectors: [{matchLabels: {mesh: in}}]"}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {mesh: in}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: bank, labels: {mesh: in}}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {clusterIP: 10.96.0.1, selector: {app: web}, ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: shop, labels: {security.istio.io/tlsMode: istio}}
spec: {containers: [{name: app}]}
status: {phase: Running, podIP: 10.0.0.1, conditions: [{type: Ready, status: "True"}]}
