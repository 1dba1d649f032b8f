apiVersion: v2
name: mizzen-node
description: The node agent and CNI plugin that put pods in the mesh, in istio-cni's place
type: application
version: 0.1.0
appVersion: 0.1.0
# It has a ValidatingAdmissionPolicy, which reads the node's name from the agent's token.
kubeVersion: ">=1.30.0-0"
keywords: [istio, service-mesh, cni, ambient]
