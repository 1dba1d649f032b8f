# The settings behind each expected file of Istio's injection test data that does not have the
# defaults. `input` is by default the file's name up to `.yaml`, `operator` names a file of values,
# and `old` is a cluster without native sidecars.
hello.yaml.cni: {values: {pilot: {cni: {enabled: true}}, global: {network: network1}}}
hello.yaml.proxyImageName: {values: {global: {proxy: {image: proxyTest}}}}
hello-tproxy.yaml: {input: hello, mesh: &tproxy {defaultConfig: {interceptionMode: TPROXY}}}
hello-always.yaml: {input: hello, values: {global: {imagePullPolicy: Always}}}
hello-never.yaml: {input: hello, values: {global: {imagePullPolicy: Never}}}
hello-mount-mtls-certs.yaml: {input: hello, values: {global: {mountMtlsCerts: true}}}
hello-tracing-disabled.yaml: {mesh: {defaultConfig: {tracing: {}}}}
hello-probes-localhost.yaml: {mesh: {inboundTrafficPolicy: {mode: LOCALHOST}}}
format-duration.yaml: {mesh: {defaultConfig: {drainDuration: 23s}}}
hello-otel-semconv.yaml:
  mesh:
    extensionProviders:
      - name: otel
        opentelemetry:
          {service: collector.example, port: 4317, serviceAttributeEnrichment: OTEL_SEMANTIC_CONVENTIONS}

hello-old-version.yaml: {input: hello, old: true}
cronjob-old-version.yaml: {input: cronjob, old: true}
daemonset-old-version.yaml: {input: daemonset, old: true}
job-old-version.yaml: {input: job, old: true}
pod-old-version.yaml: {input: pod, old: true}
replicaset-old-version.yaml: {input: replicaset, old: true}
statefulset-old-version.yaml: {input: statefulset, old: true}
native-sidecar-old-version.yaml: {input: native-sidecar, old: true}
native-sidecar-opt-in.yaml: {old: true}

traffic-params.yaml:
  values:
    global:
      proxy:
        includeIPRanges: 127.0.0.1/24,10.96.0.1/24
        excludeIPRanges: 10.96.0.2/24,10.96.0.3/24
        excludeInboundPorts: 4,5,6
        statusPort: 0
traffic-annotations.yaml:
  mesh: {defaultConfig: {proxyMetadata: {ISTIO_META_TLS_CLIENT_KEY: /etc/identity/client/keys/client-key.pem}}}
status_params.yaml: &status
  values:
    global:
      proxy:
        statusPort: 123
        readinessInitialDelaySeconds: 100
        readinessPeriodSeconds: 200
        readinessFailureThreshold: 300
kubevirtInterfaces.yaml: *status
reroute-virtual-interfaces.yaml: *status

hello-image-secrets-in-values.yaml: {input: hello, operator: hello-image-secrets-in-values}
hello-multiple-image-secrets.yaml: {input: hello-image-pull-secret, operator: hello-image-secrets-in-values}
hello-template-in-values.yaml: {input: hello, operator: hello-template-in-values}
custom-template.yaml: {operator: custom-template}
sidecar-spire.yaml: {operator: spire-template}
gateway-spire.yaml: {operator: spire-template}
proxy-resources-null.yaml: {operator: proxy-resources-null}
proxy-resources-null-no-init.yaml: {operator: proxy-resources-null}
proxy-resources-zero.yaml: {operator: proxy-resources-zero}
proxy-resources-memory-null.yaml: {operator: proxy-resources-memory-null}
proxy-resources-mixed-null.yaml: {operator: proxy-resources-mixed-null}

hello-cncf-networks.yaml: {input: hello, values: &multus {pilot: {cni: {enabled: true, provider: multus}}}}
hello-existing-cncf-networks.yaml: {values: *multus}
hello-existing-cncf-networks-json.yaml: {values: *multus}

hello.proxyHoldsApplication.yaml: {input: hello, values: &hold {global: {proxy: {holdApplicationUntilProxyStarts: true}}}}
hello-probes.proxyHoldsApplication.yaml: {input: hello-probes, values: *hold}
hello-probes-noProxyHoldApplication-ProxyConfig.yaml: {values: *hold}
merge-probers.yaml: {values: *hold}

proxy-override-args-native.yaml: {input: proxy-override-args}
proxy-override-runas.yaml.cni: {values: &cni {pilot: {cni: {enabled: true}}}}
proxy-override-runas.yaml.tproxy: {mesh: *tproxy}
hello-openshift.yaml: &openshift {values: *cni, openshift: true}
hello-openshift-custom-injection.yaml: *openshift
hello-openshift-tproxy.yaml: *openshift
