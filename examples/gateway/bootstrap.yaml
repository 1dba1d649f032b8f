node:
  # type~address~name.namespace~DNS domain. With the backends' address, it would be taken for one of them.
  id: router~127.0.0.2~laptop.demo~demo.svc.cluster.local
  cluster: laptop
  metadata:
    NAMESPACE: demo
    LABELS: {istio: front-door}

admin:
  address: {socket_address: {address: 127.0.0.1, port_value: 15000}}

dynamic_resources:
  ads_config:
    api_type: DELTA_GRPC
    set_node_on_first_message_only: true
    grpc_services: [{envoy_grpc: {cluster_name: mizzen}}]
  cds_config: {ads: {}}
  lds_config: {ads: {}}

static_resources:
  clusters:
    - name: mizzen
      load_assignment:
        cluster_name: mizzen
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 15010}}}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}

  # Two backends that answer with their names, so that there is nothing else to start.
  listeners:
    - name: blue
      address: {socket_address: {address: 127.0.0.1, port_value: 9001}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: blue
                http_filters:
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: blue
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          direct_response: {status: 200, body: {inline_string: "blue\n"}}
    - name: green
      address: {socket_address: {address: 127.0.0.1, port_value: 9002}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: green
                http_filters:
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: green
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          direct_response: {status: 200, body: {inline_string: "green\n"}}
