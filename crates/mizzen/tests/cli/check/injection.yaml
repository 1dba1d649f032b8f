# Webhooks, namespaces and the pods in them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: istio-sidecar-injector}
webhooks:
  - name: namespace.sidecar-injector.istio.io # <- overlapping-webhooks:error
    clientConfig: {service: {namespace: istio-system, name: istiod}}
    namespaceSelector: {matchLabels: {istio-injection: enabled}}
  - name: rev.sidecar-injector.istio.io # <- overlapping-webhooks:error
    clientConfig: {service: {namespace: istio-system, name: gone}} # <- webhook-address:error
    namespaceSelector: {matchLabels: {istio.io/rev: default}}
  - name: object.sidecar-injector.istio.io
    clientConfig: {url: "https://192.0.2.7/inject"} # <- webhook-address:note
    namespaceSelector:
      matchExpressions:
        - {key: istio-injection, operator: DoesNotExist}
        - {key: istio.io/rev, operator: NotIn, values: [default]}
    objectSelector: {matchLabels: {sidecar.istio.io/inject: "true"}}
---
apiVersion: v1
kind: Service
metadata: {name: istiod, namespace: istio-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: istiod, namespace: istio-system, labels: {app: istiod}}
spec:
  template:
    metadata: {labels: {app: istiod}}
    spec:
      containers: [{name: discovery, image: pilot}] # <- unrestricted-keys:note
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: tokens, namespace: shop}
spec: {jwtRules: [{issuer: shop, jwksUri: "https://keys.example/jwks"}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: istio-sidecar-injector, namespace: istio-system}
data:
  config: "neverInjectSelector: [{matchLabels: {app: batch}}]"
  values: '{"global": {"hub": "registry.example", "tag": "1.30.3"}}'
---
apiVersion: v1 # <- outdated-proxy:warning
kind: Namespace
metadata:
  name: shop
  labels:
    istio-injection: enabled
    istio.io/rev: default # <- rival-labels:warning
---
apiVersion: v1
kind: Namespace
metadata: {name: attic} # <- unlabelled-namespace:note
---
apiVersion: v1 # <- not-injected:warning
kind: Pod
metadata: {name: early, namespace: shop}
spec: {containers: [{name: app, image: cart}]}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: never, namespace: shop, labels: {app: batch}}
spec: {containers: [{name: app, image: batch}]}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: old, namespace: shop}
spec: {containers: [{name: istio-proxy, image: "registry.example/proxyv2:1.29.0"}]}
status: {phase: Running}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: sweep, namespace: attic}
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            sidecar.istio.io/proxyCPU: lots # <- invalid-annotation:error
        spec:
          containers:
            - {name: istio-proxy, image: auto} # <- image-auto:error
            - name: app
              securityContext: {runAsUser: 1337} # <- reserved-user:warning
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: istio-sidecar-injector-off}
webhooks:
  - name: namespace.sidecar-injector.istio.io
    clientConfig: {service: {namespace: istio-system, name: istiod}}
    namespaceSelector: {matchLabels: {istio.io/deactivated: never-match}}
    objectSelector: {matchLabels: {istio.io/deactivated: never-match}}
