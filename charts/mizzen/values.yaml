# A value that Istio's istiod chart has too means the same here. See docs/configuration.md.

# Mizzen's image is HUB/IMAGE:TAG@DIGEST. An image with a slash in it is taken as the whole name.
hub: "" # global.hub if empty
image: mizzen
tag: "" # the chart's appVersion if empty, never global.tag
digest: ""

# `ambient` also serves ztunnel. `remote` is short for istiodRemote.enabled.
profile: default
# Names this control plane, so that it can run beside others.
revision: ""
# Other names that namespaces and pods can choose it by.
revisionTags: []
# Installs only an observer of this revision, which writes nothing and gets no proxies.
readOnly: false

# For a cluster whose Mizzen runs elsewhere. See docs/external-control-plane.md.
istiodRemote:
  enabled: false
  # Where the API server calls the injector, if not at global.remotePilotAddress.
  injectionURL: ""
  injectionPath: "" # made of the cluster's name and network if empty
  injectionCABundle: ""
base:
  validationURL: ""
  validationCABundle: ""
# A Secret whose key `config` is a kubeconfig. Mizzen then serves that cluster, and not this one.
kubeconfigSecret: ""

crds:
  # Turn this off where Istio's CRDs are installed. Helm never deletes them.
  install: true

# Whether to write the mesh's ConfigMap, and what to put in it besides the defaults.
configMap: true
meshConfig:
  enablePrometheusMerge: true
telemetry:
  enabled: true

autoscaleEnabled: true
autoscaleMin: 2
autoscaleMax: 5
autoscaleBehavior: {}
cpu:
  targetAverageUtilization: 80
memory: {}
replicaCount: 2 # without the autoscaler
rollingMaxSurge: 100%
rollingMaxUnavailable: 0
pdb:
  minAvailable: 1

resources:
  requests:
    cpu: 250m
    memory: 256Mi
seccompProfile:
  type: RuntimeDefault
affinity: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []

# Serves xDS on port 15010 too, to anyone who can reach it.
plaintextXds: false
keepaliveMaxServerConnectionAge: 30m
traceSampling: 1
trustedZtunnelNamespace: "" # the release's if empty
trustedZtunnelName: ztunnel
crlConfigMapName: ""
# PEM of more roots to trust when fetching the keys of a RequestAuthentication.
jwksResolverExtraRootCA: ""

env: {}
envVarFrom: []
extraContainerArgs: []
volumes: []
volumeMounts: []

deploymentLabels: {}
deploymentAnnotations: {}
podLabels: {}
podAnnotations: {}
serviceAnnotations: {}
serviceAccountAnnotations: {}
sidecarInjectorWebhookAnnotations: {}
ipFamilyPolicy: ""
ipFamilies: []
trafficDistribution: ""

# With Istio's node agent installed, injected pods need no privileged init container.
cni:
  enabled: false
  provider: default

sidecarInjectorWebhook:
  enableNamespacesByDefault: false
  reinvocationPolicy: Never
  rewriteAppHTTPProbe: true
  alwaysInjectSelector: []
  neverInjectSelector: []
  injectedAnnotations: {}
  # Go templates of your own. One named sidecar, gateway, grpc-agent, grpc-simple, kube-gateway or
  # waypoint replaces that.
  templates: {}
  defaultTemplates: []

gateways:
  securityContext: {}
  seccompProfile: {}
# Patches for the objects of every Gateway of a class, such as {istio: {service: {spec: {type: ClusterIP}}}}.
gatewayClasses: {}
# The right to read Secrets in every namespace. Without it no certificate of yours reaches a proxy.
readSecrets: true

# Each takes the labels by which Prometheus or Grafana finds it. See docs/alerts.md.
monitoring:
  # These two need the Prometheus Operator.
  podMonitor: {enabled: false, labels: {}}
  alerts: {enabled: false, labels: {}}
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# Injection templates can read all of these.
global:
  # The registry of every image. If empty, proxies come from Istio's.
  hub: ""
  # The proxies' version.
  tag: 1.30.3
  variant: ""
  imagePullPolicy: ""
  # Names of Secrets, which must be in Mizzen's namespace and in that of each injected pod.
  imagePullSecrets: []

  priorityClassName: ""
  defaultPodDisruptionBudget:
    enabled: true
  configValidation: true
  logAsJson: false
  logging:
    level: default:info

  meshID: ""
  network: ""
  meshNetworks: {}
  multiCluster:
    clusterName: ""
  # In a cluster with a name, the account and rights for its remote secret.
  enableReaderRBAC: true
  # Also write roots and webhook bundles in the remote clusters that ask for it.
  externalIstiod: false
  # In a remote cluster: Mizzen's IP address or host name, and whether it reads its config here.
  remotePilotAddress: ""
  configCluster: false

  # Where proxies ask for certificates, if not here. Also set env.ENABLE_CA_SERVER to "false".
  caAddress: ""
  caName: ""
  trustBundleName: ""
  pilotCertProvider: istiod
  mountMtlsCerts: false
  sds:
    token:
      aud: istio-ca
  sts:
    servicePort: 0

  nativeNftables: false
  proxy:
    image: proxyv2
    digest: ""
    autoInject: enabled
    clusterDomain: cluster.local
    privileged: false
    seccompProfile: {}
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {cpu: 2000m, memory: 1024Mi}

    logLevel: warning
    componentLogLevel: misc:error
    outlierLogPath: ""
    tracer: none

    includeIPRanges: "*"
    excludeIPRanges: ""
    includeInboundPorts: "*"
    excludeInboundPorts: ""
    includeOutboundPorts: ""
    excludeOutboundPorts: ""

    statusPort: 15020
    startupProbe: {enabled: true, failureThreshold: 600}
    readinessInitialDelaySeconds: 0
    readinessPeriodSeconds: 15
    readinessFailureThreshold: 4
  waypoint:
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {cpu: "2", memory: 1Gi}
    affinity: {}
    nodeSelector: {}
    tolerations: []
    topologySpreadConstraints: []
  proxy_init:
    image: proxyv2
    forceApplyIptables: false
