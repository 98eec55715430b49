{{- if .Values.httpRoute.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ include "mcp-gateway.name" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
  {{- with .Values.httpRoute.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs:
    {{- toYaml .Values.httpRoute.parentRefs | nindent 4 }}
  hostnames: [{{ quote .Values.httpRoute.host }}]
  rules:
    - backendRefs:
        - {name: {{ include "mcp-gateway.name" . }}, port: {{ .Values.service.port }}}
      # No limit: a stream lasts as long as its client, and the gateway times calls itself.
      timeouts: {request: 0s}
{{- end }}
