# Specs by kind, in the namespace `shop`. A refused or doubted one is under the field, within `spec`,
# that the finding names. The end-to-end test `parity::validation` holds istiod to the same verdicts.
VirtualService:
  accepted:
  - hosts: [web, "*.shop.example", 10.0.0.1, dotted.]
    exportTo: [., other]
    http:
    - match:
      - uri: {prefix: /a}
        headers: {x-a: {regex: '\pL{40}'}, ":path": {exact: /}, x-b: {}}
        withoutHeaders: {x-c: {regex: "*"}}
        queryParams: {q: {prefix: a}}
        sourceLabels: {app.example/name: web, empty: ""}
      route:
      - {destination: &web {host: web, subset: v1, port: {number: 80}}, weight: 0}
      - {destination: {host: "*.shop.example"}, weight: 700}
      retries: {attempts: 1, retryOn: "5xx,418", perTryTimeout: 1.5s}
      fault: {delay: {fixedDelay: 1ms, percentage: {value: 0.1}}, abort: {httpStatus: 600}}
      corsPolicy: {allowOrigins: [{prefix: h}], allowMethods: ["*"], allowHeaders: [a], maxAge: 1h}
      headers:
        request: {set: {Host: a, x-a: '100%% %REQ(a)% %ANY(["a", "b"])%'}, remove: [x-b]}
      rewrite: {uriRegexRewrite: {match: "^/(.*)", rewrite: '/\1'}}
      mirrors: [{destination: *web, percentage: {value: 1}}]
    - {match: [{port: 81}], redirect: {port: 0, redirectCode: 399}}
    - {match: [{port: 82}], directResponse: {status: 200, body: {bytes: aGk=}}}
    - delegate: {name: other}
    tls: [{match: [{sniHosts: [a.shop.example], destinationSubnets: [10.0.0.0/8]}], route: &to [{destination: *web}]}]
    tcp: [{match: [{port: 1, gateways: [mesh]}], route: *to}]
  - {hosts: ["*"], gateways: [edge/public], http: [{match: [{headers: {"@request.auth.claims.a": {exact: a}}}], route: *to}]}
  - {hosts: [outbound_.80_._.web], gateways: [public], tls: [{match: [{sniHosts: [outbound_.80_._.web]}], route: *to}]}
  - {http: [{route: *to}]}
  doubted:
  - gateways[1]: {hosts: [web], gateways: [mesh, "not a name"], http: &all [{route: *to}]}
  - http[1]: {hosts: [web], http: [{route: *to}, {route: *to}]}
  - http[2].match[0]:
      hosts: [web]
      http: [{match: [{uri: {prefix: /a/a}}], route: *to}, {match: [{uri: {prefix: /a}}], route: *to}, {match: [{uri: {prefix: /a/b}}], route: *to}]
  refused:
  - "": {hosts: [web]}
  - hosts: {hosts: web, http: *all}
  - hosts[0]: {hosts: ["*"], http: *all}
  - hosts[0]: {hosts: [a.shop.example, "*.example"], http: *all}
  - hosts[0]: {hosts: [a_b], http: *all}
  - gateways: {gateways: [public], http: *all}
  - exportTo[1]: {hosts: [web], http: *all, exportTo: [., shop]}
  - exportTo[0]: {hosts: [web], http: *all, exportTo: ["~"]}
  - http[0]: {hosts: [web], http: [{name: idle}]}
  - http[0].route: {hosts: [web], http: [{route: *to, redirect: {uri: /}}]}
  - http[0].route: {hosts: [web], http: [{route: [{destination: *web}, {destination: *web}]}]}
  - http[0].route[0].weight: {hosts: [web], http: [{route: [{destination: *web, weight: -1}]}]}
  - http[0].delegate: {http: [{delegate: {name: other}}]}
  - http[0].timeout: {hosts: [web], http: [{route: *to, timeout: 0s}]}
  - http[0].timeout: {hosts: [web], http: [{route: *to, timeout: 1500us}]}
  - http[0].retries.retryOn: {hosts: [web], http: [{route: *to, retries: {attempts: 1, retryOn: "5xx, reset"}}]}
  - http[0].match[0].uri.regex: {hosts: [web], http: [{route: *to, match: [{uri: {regex: "(?=a)"}}]}]}
  - http[0].match[0].uri.prefix: {hosts: [web], http: [{route: *to, match: [{uri: {exact: /, prefix: /}}]}]}
  - http[0].match[0].headers.@request.auth.claims.a: {hosts: [web], http: [{route: *to, match: [{headers: {"@request.auth.claims.a": {exact: a}}}]}]}
  - http[0].headers.response.set.a: {hosts: [web], http: [{route: *to, headers: {response: {set: {a: 100%}}}}]}
  - http[0].headers.request.set.host: {hosts: [web], http: [{route: *to, rewrite: {authority: a}, headers: {request: {set: {host: b}}}}]}
  - tls[0].match[0].sniHosts[0]: {hosts: [web], tls: [{match: [{sniHosts: [other]}], route: *to}]}
DestinationRule:
  accepted:
  - host: "*"
    workloadSelector: {matchLabels: {app: web}}
    exportTo: [.]
    subsets: [{name: v1, labels: {version: v1}, trafficPolicy: {retryBudget: {percent: 5}}}]
    trafficPolicy:
      connectionPool: {tcp: {idleTimeout: 0s, tcpKeepalive: {time: 1s}}, http: {maxRetries: 1}}
      outlierDetection: {interval: 1s, maxEjectionPercent: 100}
      loadBalancer:
        consistentHash: {httpCookie: {name: a, ttl: 0s, attributes: [{name: b}]}, maglev: {tableSize: 7}}
        localityLbSetting: {distribute: [{from: a/b, to: {a/b/*: 60, c: 40}}, {from: "*", to: {"*": 100}}]}
      tls: {mode: SIMPLE, credentialName: "configmap://shop/roots"}
      tunnel: {targetHost: 10.0.0.1, targetPort: 443}
      portLevelSettings:
      - {port: {}, tls: {mode: MUTUAL, clientCertificate: a, privateKey: b, insecureSkipVerify: true}}
      - {port: {number: 80}, loadBalancer: {localityLbSetting: {failover: [{from: a, to: b}]}}}
  refused:
  - host: {}
  - trafficPolicy: {host: web, trafficPolicy: {}}
  - subsets[1].name: {host: web, subsets: [{name: v1}, {name: v1}]}
  - subsets[0].labels.a: {host: web, subsets: [{name: v1, labels: {a: "b c"}}]}
  - exportTo[0]: {host: web, workloadSelector: {matchLabels: {a: b}}, exportTo: [other]}
  - trafficPolicy.tls.privateKey: {host: web, trafficPolicy: {tls: {mode: MUTUAL, clientCertificate: a}}}
  - trafficPolicy.tls.credentialName: {host: web, trafficPolicy: {tls: {credentialName: "configmap://other/roots"}}}
  - trafficPolicy.loadBalancer.simple: {host: web, trafficPolicy: {loadBalancer: {simple: FASTEST}}}
  - trafficPolicy.loadBalancer.consistentHash.maglev.tableSize: {host: web, trafficPolicy: {loadBalancer: {consistentHash: {maglev: {tableSize: 9}}}}}
  - trafficPolicy.loadBalancer.localityLbSetting.distribute[0].to: {host: web, trafficPolicy: {loadBalancer: {localityLbSetting: {distribute: [{from: a, to: {a: 99}}]}}}}
  - trafficPolicy.loadBalancer.localityLbSetting.distribute[1].from: {host: web, trafficPolicy: {loadBalancer: {localityLbSetting: {distribute: [{from: a/*, to: {a: 100}}, {from: a/b, to: {a: 100}}]}}}}
Gateway:
  accepted:
  - selector: {istio: ingressgateway}
    servers:
    - {port: &http {number: 80, name: http, protocol: HTTP}, hosts: ["*"], tls: {httpsRedirect: true}}
    - {port: &https {number: 443, name: https, protocol: HTTPS}, hosts: [./*.shop.example, 10.0.0.1], tls: {mode: MUTUAL, credentialName: a}}
    - {port: {number: 444, name: files, protocol: TLS}, hosts: ["*"], tls: {mode: SIMPLE, tlsCertificates: [{serverCertificate: a, privateKey: b}]}}
    - {port: {number: 0, name: socket, protocol: TCP}, hosts: ["*"], bind: "unix://@edge"}
  refused:
  - servers: {}
  - servers[0].tls: {servers: [{port: *https, hosts: ["*"]}]}
  - servers[0].hosts[0]: {servers: [{port: *http, hosts: [short]}]}
  - servers[1].port.name: {servers: [{port: *http, hosts: ["*"]}, {port: *http, hosts: ["*"]}]}
  - servers[0].tls.caCertificates: {servers: [{port: *https, hosts: ["*"], tls: {mode: MUTUAL, serverCertificate: a, privateKey: b}}]}
Sidecar:
  accepted:
  - workloadSelector: {labels: {app: web}}
    ingress: [{port: *https, defaultEndpoint: "[::1]:80", tls: {mode: SIMPLE, serverCertificate: a, privateKey: b}}]
    egress: [{port: {}, bind: "unix:///run/a", hosts: [~/*]}, {port: *http, bind: 127.0.0.1, hosts: [./*]}, {hosts: ["*/a.example"]}]
    outboundTrafficPolicy: {mode: ALLOW_ANY, egressProxy: *web}
  doubted:
  - egress[0].hosts[0]: {egress: [{hosts: [shop/a.example, ./*]}]}
  refused:
  - "": {}
  - egress[0].port: {egress: [{hosts: [./*]}, {hosts: [./*]}]}
  - egress[0].hosts[0]: {egress: [{hosts: [a.example]}]}
  - ingress[0].defaultEndpoint: {ingress: [{port: *http, defaultEndpoint: "10.0.0.1:80"}]}
ServiceEntry:
  accepted:
  - {hosts: [a.example, b.example], ports: [*http], resolution: DNS, exportTo: ["~"], endpoints: [{address: c.example, ports: {http: 1}}]}
  - {hosts: [a.example], addresses: [10.0.0.0/8], ports: [*http], resolution: STATIC, endpoints: [{address: "unix:///run/a"}, {network: far}]}
  - {hosts: ["*.example"], ports: [*http], resolution: DYNAMIC_DNS}
  refused:
  - hosts[0]: {hosts: ["*.example"], resolution: DNS}
  - addresses[0]: {hosts: [a.example], addresses: [10.0.0.0/33]}
  - endpoints[0].address: {hosts: [a.example], resolution: STATIC, endpoints: [{address: b.example}]}
  - endpoints[0].ports.other: {hosts: [a.example], resolution: STATIC, endpoints: [{address: 10.0.0.1, ports: {other: 1}}]}
  - ports[0].protocol: {hosts: [a.example, b.example], resolution: DNS, ports: [{number: 1, name: a, protocol: TCP}]}
WorkloadEntry:
  accepted:
  - {address: "fe80::1%eth0"}
  refused:
  - address: {address: 10.0.0.256}
WorkloadGroup:
  accepted:
  - {template: {}, probe: {exec: {command: [check]}}}
  refused:
  - probe: {template: {}, probe: {periodSeconds: 1}}
ProxyConfig:
  accepted:
  - {concurrency: 0}
  refused:
  - selector.matchLabels.a: {selector: {matchLabels: {a: "*"}}}
AuthorizationPolicy:
  accepted:
  - {}
  - targetRefs: [{kind: Service, name: web}, {group: gateway.networking.k8s.io, kind: Gateway, name: edge}]
    rules:
    - from: []
      to: [{operation: {paths: ["/a/{*}/b/{**}", "/a b*"], ports: ["0"]}}]
      when: [{key: "request.headers[a]", values: [a]}, {key: source.ip, notValues: ["::/0"]}]
    - from: [{source: {serviceAccounts: [shop/web, web], trustDomains: ["*.local"]}}]
  - {action: CUSTOM, provider: {name: a}, rules: [{from: [{source: {ipBlocks: [10.0.0.1]}}]}]}
  doubted:
  - rules[0]: {action: DENY, rules: [{to: [{operation: {methods: [GET]}}]}]}
  refused:
  - rules: {action: DENY}
  - targetRefs[0].kind: {targetRefs: [{kind: Pod, name: web}]}
  - provider: {provider: {name: a}}
  - rules[0].from[0].source: {rules: [{from: [{source: {principals: []}}]}]}
  - rules[0].from[0].source.namespaces: {action: CUSTOM, provider: {name: a}, rules: [{from: [{source: {namespaces: [a]}}]}]}
  - rules[0].to[0].operation.paths[0]: {rules: [{to: [{operation: {paths: ["/{**}/{*}"]}}]}]}
  - rules[0].when[0].key: {rules: [{when: [{key: source.name, values: [a]}]}]}
  - rules[0].when[0].values[0]: {rules: [{when: [{key: destination.port, values: [http]}]}]}
PeerAuthentication:
  accepted:
  - {selector: {matchLabels: {a: b}}, portLevelMtls: {"65535": {}}}
  refused:
  - portLevelMtls: {portLevelMtls: {"80": {}}}
RequestAuthentication:
  accepted:
  - jwtRules: [{jwks_uri: "HTTPS://keys.example:8443/a b"}, {issuer: a, jwks: '{"kty": "RSA", "n": "AQAB", "e": "AQAB"}'}]
  doubted:
  - jwtRules[0].jwks: {jwtRules: [{issuer: a, jwks: '{"keys": []}'}]}
  - jwtRules[0].jwks: {jwtRules: [{issuer: a, jwks: '{"keys": [{"kty": "oct", "k": "AQAB"}]}'}]}
  refused:
  - jwtRules[0].issuer: {jwtRules: [{}]}
  - jwtRules[0].jwks: {jwtRules: [{issuer: a, jwks: '{"keys": [{"kty": "RSA"}]}'}]}
  - jwtRules[0].jwksUri: {jwtRules: [{jwksUri: "https://keys.example:port"}]}
Telemetry:
  accepted:
  - accessLogging: [{filter: {expression: "response.code >= 400"}}]
    tracing: [{customTags: {a: {literal: {value: a}}}}]
  refused:
  - accessLogging[0].filter.expression: {accessLogging: [{filter: {expression: "response.code = 400"}}]}
  - metrics[0].overrides[0].tagOverrides.a.value: {metrics: [{overrides: [{tagOverrides: {a: {}}}]}]}
EnvoyFilter:
  accepted:
  - configPatches:
    - applyTo: CLUSTER
      match: {cluster: {name: a}, proxy: {proxyVersion: '^1\.30'}}
      patch: {operation: MERGE, value: {connect_timeout: 1m, perConnectionBufferLimitBytes: "5"}}
  doubted:
  - configPatches[0].patch.value.nmae: {configPatches: [{applyTo: CLUSTER, patch: {operation: ADD, value: {nmae: a}}}]}
  refused:
  - configPatches[0].applyTo: {configPatches: [{patch: {operation: REMOVE}}]}
  - configPatches[0].patch.value: {configPatches: [{applyTo: CLUSTER, patch: {operation: ADD}}]}
  - configPatches[0].match.listener: {configPatches: [{applyTo: CLUSTER, match: {listener: {}}, patch: {operation: REMOVE}}]}
  - configPatches[0].patch.value.typed_config.stat_prefix:
      configPatches:
      - applyTo: NETWORK_FILTER
        patch:
          operation: MERGE
          value: {typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy, stat_prefix: [a]}}
WasmPlugin:
  accepted:
  - {url: "registry.example/plugin:v1", match: [{ports: [{number: 80}]}]}
  refused:
  - url: {url: "ftp://files.example/plugin"}
TrafficExtension:
  accepted:
  - {lua: {inlineCode: "return"}}
  - {wasm: {url: "oci://registry.example/plugin", vmConfig: {env: [{name: a, value: b}]}}}
  refused:
  - "": {}
  - lua: {wasm: {url: plugin}, lua: {inlineCode: "return"}}
