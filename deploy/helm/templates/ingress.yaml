{{- if .Values.ingress.enabled }}
{{- $annotations := deepCopy (default dict .Values.ingress.annotations) }}
{{- if .Values.config.tls }}{{ $_ := set $annotations "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "mcp-gateway.name" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .Values.ingress.host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "mcp-gateway.name" . }}
                port: {name: mcp}
{{- end }}
