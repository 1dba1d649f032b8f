# What a cluster would already hold: the shop's namespace, and two nodes in two zones.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    istio.io/dataplane-mode: ambient
---
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels:
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-1
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels:
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-2
