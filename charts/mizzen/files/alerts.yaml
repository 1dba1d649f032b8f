# Prometheus rules for Mizzen. docs/alerts.md says what to do about each.
groups:
  - name: mizzen
    rules:
      - alert: MizzenAbsent
        expr: absent(mizzen_xds_streams)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Mizzen is being scraped
          description: If none is running, proxies keep their last config, and new pods of the mesh cannot start.

      - alert: MizzenSourceStale
        expr: sum without (source) (mizzen_stale_sources{source!="token keys"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Mizzen is serving old config or endpoints
          description: "{{ $labels.instance }} cannot read {{ $value }} of its sources. mizzen_stale_sources names them, and the log says why."

      - alert: MizzenTokenKeysStale
        expr: mizzen_stale_sources{source="token keys"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Mizzen cannot fetch the keys of a RequestAuthentication
          description: "{{ $labels.instance }} cannot fetch {{ $value }} key sets. Tokens that are signed with a newer key are rejected."

      - alert: MizzenRemoteClusterDown
        expr: mizzen_remote_cluster_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Mizzen cannot read a remote cluster
          description: "{{ $labels.instance }} serves the last known endpoints of {{ $labels.cluster_id }}, if it ever had any."

      - alert: MizzenConfigRejected
        expr: mizzen_xds_rejecting_proxies > 0
        for: 5m
        # A proxy that reconnects takes a moment to reject the same config again.
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: Proxies reject their config
          description: "{{ $value }} proxies of {{ $labels.instance }} go on with older config. `mizzen status` names them and their reasons."

      - alert: MizzenProxyUnserved
        expr: increase(pilot_total_xds_internal_errors[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Mizzen could build no config for a proxy
          description: "The log of {{ $labels.instance }} names the fault."

      - alert: MizzenConfigErrors
        expr: mizzen_diagnostics{severity="error"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some config is not in force as written
          description: "{{ $labels.instance }} has {{ $value }} errors. `mizzen check` lists them."

      - alert: MizzenInjectionFailing
        expr: increase(sidecar_injection_failure_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods are refused by the injector
          description: "The log of {{ $labels.instance }} gives each pod's namespace and the reason."

      - alert: MizzenCertificatesFailing
        expr: rate(citadel_server_success_cert_issuance_count[10m]) < 0.5 * rate(citadel_server_csr_count[10m])
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Most requests for a certificate fail
          description: "Proxies that ask {{ $labels.instance }} stop working when their present certificates expire."

      - alert: MizzenRootExpiring
        expr: citadel_server_root_cert_expiry_seconds < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The mesh's root certificate expires within 30 days
          description: "All mutual TLS fails in {{ $value | humanizeDuration }}, unless that of {{ $labels.instance }} is replaced."

      - alert: MizzenRootExpiring
        expr: citadel_server_root_cert_expiry_seconds < 7 * 86400
        labels: {severity: critical}
        annotations:
          summary: The mesh's root certificate expires within 7 days
          description: "All mutual TLS fails in {{ $value | humanizeDuration }}, unless that of {{ $labels.instance }} is replaced."

      - alert: MizzenIntermediateExpiring
        expr: citadel_server_cert_chain_expiry_seconds < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The mesh's intermediate certificate expires within 30 days
          description: "All mutual TLS fails in {{ $value | humanizeDuration }}, unless that of {{ $labels.instance }} is replaced."

      - alert: MizzenIntermediateExpiring
        expr: citadel_server_cert_chain_expiry_seconds < 7 * 86400
        labels: {severity: critical}
        annotations:
          summary: The mesh's intermediate certificate expires within 7 days
          description: "All mutual TLS fails in {{ $value | humanizeDuration }}, unless that of {{ $labels.instance }} is replaced."
