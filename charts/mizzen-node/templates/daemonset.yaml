apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mizzen-node
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mizzen-node.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mizzen-node
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ toJson .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "mizzen-node.labels" . | nindent 8 }}
        istio.io/dataplane-mode: none
        sidecar.istio.io/inject: "false"
      {{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/port" (.Values.port | int | toString) }}
      annotations: {{ merge (dict) (.Values.podAnnotations | default dict) $scraping | toJson }}
    spec:
      serviceAccountName: mizzen-node
      # It writes the node's rules for probes, and must start without any CNI plugin.
      hostNetwork: true
      priorityClassName: {{ .Values.priorityClassName | default "" | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations:
        - operator: Exists
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ .Values.image | default (print "mizzen-node:" .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - node
            - --cni-conf-dir=/host/cni/conf
            - --cni-bin-dir=/host/cni/bin
            - --check-bin-dir={{ .Values.checkBinDir }}
            - --proc-dir=/host/proc
            - {{ print "--state-dir=" .Values.stateDir | quote }}
            - {{ print "--exclude-namespaces=" (join "," .Values.excludeNamespaces) | quote }}
            - --dns-capture={{ .Values.dnsCapture }}
            - --kubelet-user={{ int64 .Values.kubeletUser }}
            - --http-address=$(HOST_IP)
            - --http-port={{ int .Values.port }}
            - {{ print "--log_output_level=" .Values.logLevel | quote }}
            - --log_as_json={{ .Values.logAsJson }}
            {{- if .Values.removeTaint }}
            - --remove-taint
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The runtime's profile would keep it from other containers' namespaces.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # to enter pods' network namespaces
                - SYS_PTRACE # to open those of pods that already run
                - NET_ADMIN # to write rules and routes
                - NET_RAW # to remove istio-cni's rules from iptables-legacy
                - DAC_OVERRIDE # to write CNI folders that are not root's
          volumeMounts:
            - {name: cni-conf, mountPath: /host/cni/conf}
            - {name: cni-bin, mountPath: /host/cni/bin}
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: state, mountPath: {{ quote .Values.stateDir }}}
            - {name: ztunnel, mountPath: /var/run/ztunnel}
      volumes:
        - {name: cni-conf, hostPath: {path: {{ quote .Values.cniConfDir }}, type: DirectoryOrCreate}}
        - {name: cni-bin, hostPath: {path: {{ quote .Values.cniBinDir }}, type: DirectoryOrCreate}}
        - {name: proc, hostPath: {path: /proc, type: Directory}}
        - {name: state, hostPath: {path: {{ quote .Values.stateDir }}, type: DirectoryOrCreate}}
        - {name: ztunnel, hostPath: {path: /var/run/ztunnel, type: DirectoryOrCreate}}
