{{- if include "mizzen.hasPods" . }}
{{- $values := .Values }}
{{- $variables := include "mizzen.environment" . | fromJson }}
{{- $isAuthority := include "mizzen.isAuthority" . }}
{{- $own := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" }}
{{- if not $values.readOnly }}
  {{- $_ := set $own "istio" (include "mizzen.suffix" . | empty | ternary "pilot" "istiod") }}
{{- end }}
{{- $podLabels := mustMergeOverwrite ($values.podLabels | default dict | deepCopy) (include "mizzen.labels" . | fromYaml) $own }}
{{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/port" "15014" }}
apiVersion: apps/v1
kind: Deployment
{{ include "mizzen.metadata" (dict "root" . "labels" $values.deploymentLabels "annotations" $values.deploymentAnnotations) }}
spec:
  {{- if $values.readOnly }}
  replicas: 1
  {{- else if not $values.autoscaleEnabled }}
  replicas: {{ int $values.replicaCount }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ toJson $values.rollingMaxSurge }}
      maxUnavailable: {{ toJson $values.rollingMaxUnavailable }}
  selector:
    matchLabels: {{- include "mizzen.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $podLabels | nindent 8 }}
      annotations: {{- mustMergeOverwrite $scraping ($values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "mizzen.name" . | toJson }}
      # Variables named after Services could be mistaken for settings.
      enableServiceLinks: false
      {{- with $values.global.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- with $values.global.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      {{- range $field := list "nodeSelector" "affinity" }}
      {{- with get $values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with $values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "mizzen.selector" $ | nindent 14 }}
        {{- end }}
      tolerations:
        # The control plane needs nothing of the node agent.
        - {key: cni.istio.io/not-ready, operator: Exists}
        {{- with $values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: discovery
          image: {{ include "mizzen.image" . | toJson }}
          {{- with $values.global.imagePullPolicy }}
          imagePullPolicy: {{ toJson . }}
          {{- end }}
          args:
            - serve
            - {{ print "--domain=" $values.global.proxy.clusterDomain | toJson }}
            - {{ print "--keepaliveMaxServerConnectionAge=" $values.keepaliveMaxServerConnectionAge | toJson }}
            {{- with $values.global.logging.level }}
            - {{ print "--log_output_level=" . | toJson }}
            {{- end }}
            {{- if $values.global.logAsJson }}
            - --log_as_json
            {{- end }}
            {{- if $values.kubeconfigSecret }}
            - --kubeconfig=/var/run/secrets/remote/config
            {{- end }}
            {{- if $values.readOnly }}
            - --read-only
            {{- else if $values.plaintextXds }}
            - --grpcAddr=:15010
            {{- end }}
            {{- $seesRemotes := or $values.readSecrets $values.kubeconfigSecret $values.global.multiCluster.clusterName $values.global.externalIstiod }}
            {{- if or $values.readOnly (not $seesRemotes) }}
            - --single-cluster
            {{- end }}
            {{- range $values.extraContainerArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            {{- $fixed := deepCopy $variables }}
            {{- range $values.envVarFrom }}
            {{- $_ := unset $fixed .name }}
            - {{ toJson . }}
            {{- end }}
            {{- range $name, $value := $fixed }}
            - {name: {{ toJson $name }}, value: {{ toJson $value }}}
            {{- end }}
          ports:
            - {name: http-debug, containerPort: 8080, protocol: TCP}
            - {name: tls-xds, containerPort: 15012, protocol: TCP}
            - {name: http-monitoring, containerPort: 15014, protocol: TCP}
            - {name: https-webhooks, containerPort: 15017, protocol: TCP}
            {{- if $values.plaintextXds }}
            - {name: grpc-xds, containerPort: 15010, protocol: TCP}
            {{- end }}
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
            periodSeconds: 3
            timeoutSeconds: 5
          lifecycle:
            # Webhook calls keep arriving until every node has seen the endpoint go.
            preStop: {sleep: {seconds: 3}}
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            # The image names the user, so that a platform may pick another.
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- with $values.seccompProfile }}
            seccompProfile: {{ toJson . }}
            {{- end }}
          volumeMounts:
            {{- if $isAuthority }}
            - {name: cacerts, mountPath: /etc/cacerts, readOnly: true}
            {{- end }}
            {{- if not $values.readOnly }}
            - {name: istio-csr-dns-cert, mountPath: /var/run/secrets/istiod/tls, readOnly: true}
            {{- end }}
            - {name: istio-csr-ca-configmap, mountPath: /var/run/secrets/istiod/ca, readOnly: true}
            {{- if $values.jwksResolverExtraRootCA }}
            - {name: extracacerts, mountPath: /cacerts, readOnly: true}
            {{- end }}
            {{- if $values.kubeconfigSecret }}
            - {name: istio-kubeconfig, mountPath: /var/run/secrets/remote, readOnly: true}
            {{- end }}
            {{- range $values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if $isAuthority }}
        - name: cacerts
          secret: {secretName: cacerts, optional: true}
        {{- end }}
        {{- if not $values.readOnly }}
        - name: istio-csr-dns-cert
          secret: {secretName: istiod-tls, optional: true}
        {{- end }}
        - name: istio-csr-ca-configmap
          configMap: {name: {{ toJson $variables.PILOT_CA_CERT_CONFIGMAP }}, optional: true}
        {{- if $values.jwksResolverExtraRootCA }}
        - name: extracacerts
          configMap: {name: {{ print (include "mizzen.name" .) "-jwks-roots" | toJson }}}
        {{- end }}
        {{- with $values.kubeconfigSecret }}
        - name: istio-kubeconfig
          secret: {secretName: {{ toJson . }}}
        {{- end }}
        {{- range $values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- with $values.jwksResolverExtraRootCA }}
---
apiVersion: v1
kind: ConfigMap
{{ include "mizzen.metadata" (dict "root" $ "name" (print (include "mizzen.name" $) "-jwks-roots")) }}
data:
  extra.pem: {{ toJson . }}
{{- end }}
{{- end }}
