# An installation in which nothing stands in the way. Tests put their own words in place of each $word.
apiVersion: apps/v1
kind: Deployment
metadata: {name: istiod, namespace: istio-system, labels: {app: istiod, istio.io/rev: default}}
spec:
  template:
    spec:
      containers:
        - name: discovery
          args: [discovery, "--monitoringAddr=:15014", --log_as_json, --profile=false, --domain, cluster.local, $args]
          env:
            - {name: REVISION, value: default}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PILOT_ENABLE_ANALYSIS, value: "false"}
            - {name: PILOT_DEBOUNCE_AFTER, value: 1s}
            - {name: SHARED_MESH_CONFIG, value: shared}
            - {name: $variable, value: "$value"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: istio, namespace: istio-system}
data: {mesh: "defaultProviders: {accessLogging: [console]}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shared, namespace: istio-system}
data: {mesh: "{extensionProviders: [{name: console, envoyFileAccessLog: {}}], $mesh}"}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: of-another-controller, namespace: shop}
spec: {gatewayClassName: other, listeners: []}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: of-another-controller, namespace: shop}
spec: {parentRefs: [{name: of-another-controller}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadGroup
metadata: {name: machines, namespace: shop}
