{{- include "mcp-gateway.validate" . -}}
{{- $name := include "mcp-gateway.name" . -}}
{{- $scheme := include "mcp-gateway.adminScheme" . | upper -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  serviceName: {{ $name }}-pods
  # Replicas start together. Upgrades still go one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "mcp-gateway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mcp-gateway.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/restart-settings" (include "mcp-gateway.restartHash" .)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      # After the delay, calls get 60 s and sinks 10 s.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 75 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- $replicas := dict "labelSelector" (dict "matchLabels" (include "mcp-gateway.selector" . | fromYaml)) }}
        {{- range .Values.topologySpreadConstraints }}
        {{- mergeOverwrite (deepCopy $replicas) . | list | toYaml | nindent 8 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: gateway
          image: {{ include "mcp-gateway.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config=/etc/mcp-gateway/gateway.yaml, --log-level={{ .Values.logLevel }}]
          workingDir: /etc/mcp-gateway
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: mcp, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          # Whole folders: a file mounted by subPath would never be updated.
          volumeMounts:
            - {name: config, mountPath: /etc/mcp-gateway, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- range $i, $secret := .Values.secrets }}
            - {name: secret-{{ $i }}, mountPath: "/secrets/{{ $secret }}", readOnly: true}
            {{- end }}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: {{ $name }}-config}
              - configMap: {name: {{ $name }}-files}
              {{- with .Values.policyConfigMap }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
        - name: tmp
          emptyDir: {}
        {{- range $i, $secret := .Values.secrets }}
        - name: secret-{{ $i }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
  # These cannot change after installation, so they carry no version.
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
