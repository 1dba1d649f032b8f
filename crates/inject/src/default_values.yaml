# What applies where the injector's ConfigMap says nothing. The namespace, the revision, the
# cluster's name and its domain are those of the control plane.
sidecarInjectorWebhook:
  rewriteAppHTTPProbe: true
pilot:
  cni: {enabled: false, provider: default}
  crlConfigMapName: ""
  env: {}
gateways:
  securityContext: {}
  seccompProfile: {}
global:
  hub: registry.istio.io/release
  tag: 1.30.3
  variant: ""
  imagePullPolicy: ""
  imagePullSecrets: []
  grpcBootstrapImage: busybox:1.28
  caAddress: ""
  caName: ""
  pilotCertProvider: istiod
  trustBundleName: ""
  mountMtlsCerts: false
  meshID: ""
  network: ""
  logAsJson: false
  logging: {level: "default:info"}
  nativeNftables: false
  sds: {token: {aud: istio-ca}}
  sts: {servicePort: 0}
  waypoint:
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {cpu: "2", memory: 1Gi}
  proxy_init:
    image: proxyv2
    forceApplyIptables: false
  proxy:
    image: proxyv2
    digest: ""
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
    privileged: false
    capNetBindService: false
    seccompProfile: {}
    lifecycle: {}
    holdApplicationUntilProxyStarts: false
    startupProbe: {enabled: true, failureThreshold: 600}
    readinessInitialDelaySeconds: 0
    readinessPeriodSeconds: 15
    readinessFailureThreshold: 4
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {cpu: 2000m, memory: 1024Mi}
