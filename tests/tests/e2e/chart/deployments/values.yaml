# Every value that bears on a gateway's objects, and that both charts have.
gateways:
  seccompProfile: {type: RuntimeDefault}
gatewayClasses:
  istio:
    service: {spec: {externalTrafficPolicy: Local}}
  istio-waypoint:
    podDisruptionBudget: {spec: {maxUnavailable: 1}}
meshConfig:
  trustDomain: shop.example
  defaultConfig:
    terminationDrainDuration: 1.5s
    proxyMetadata: {ESCAPED: 'a\"b'}
    gatewayTopology: {numTrustedProxies: 1}
global:
  imagePullPolicy: Always
  imagePullSecrets: [registry]
  meshID: mesh1
  network: net1
  multiCluster: {clusterName: east}
  logAsJson: true
  mountMtlsCerts: true
  caName: GkeWorkloadCertificate
  sts: {servicePort: 15463}
  proxy:
    logLevel: info
    outlierLogPath: /dev/stdout
    lifecycle: {preStop: {exec: {command: [sleep, "1"]}}}
    resources: {requests: {cpu: 10m}, limits: null}
  waypoint:
    resources: {limits: {cpu: null}}
    nodeSelector: {pool: mesh}
    tolerations: [{key: mesh, operator: Exists}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: pool, operator: Exists}]}}
