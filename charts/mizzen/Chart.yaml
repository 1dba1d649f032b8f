apiVersion: v2
name: mizzen
description: A control plane for Istio's proxies that takes istiod's place
type: application
version: 0.1.0
appVersion: 0.1.0
# The pod's preStop hook is a sleep action.
kubeVersion: ">=1.30.0-0"
keywords: [istio, service-mesh, envoy, ztunnel]
