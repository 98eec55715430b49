apiVersion: v1
kind: Service
metadata:
  name: {{ include "mcp-gateway.name" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "mcp-gateway.selector" . | nindent 4 }}
  ports:
    - name: mcp
      port: {{ .Values.service.port }}
      targetPort: mcp
      appProtocol: {{ if .Values.config.tls }}https{{ else }}http{{ end }}
---
# Names each pod, ready or not, and keeps the admin port off any load balancer.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "mcp-gateway.name" . }}-pods
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "mcp-gateway.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
