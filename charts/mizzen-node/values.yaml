# See docs/node.md.

# The whole name of an image built from the Dockerfile's target `node`.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The container runtime's folders on each node.
cniConfDir: /etc/cni/net.d
cniBinDir: /opt/cni/bin
# Turn off if the runtime has several plugin folders, and the network's plugins are in another.
checkBinDir: true
# The plugin's socket and credentials on each node.
stateDir: /var/lib/mizzen-node

excludeNamespaces: [kube-system]
# Sends ambient pods' DNS queries to ztunnel, unless a pod says otherwise.
dnsCapture: true
# The user that the kubelet runs as, whose probes bypass the mesh.
kubeletUser: 0
# Removes the taint cni.istio.io/not-ready from a node once the plugin is installed there.
removeTaint: false

# Health and metrics, on the node's address.
port: 15024
logLevel: info
logAsJson: false

priorityClassName: system-node-critical
nodeSelector:
  kubernetes.io/os: linux
maxUnavailable: 1
podAnnotations: {}
resources:
  requests:
    cpu: 50m
    memory: 32Mi
