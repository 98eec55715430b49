{{- if .Values.networkPolicy.enabled }}
{{- $replicas := dict "podSelector" (dict "matchLabels" (include "mcp-gateway.selector" . | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "mcp-gateway.name" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
spec:
  {{- toYaml $replicas | nindent 2 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: 8080}]
      {{- with .Values.networkPolicy.clients }}
      from:
        {{- append . $replicas | toYaml | nindent 8 }}
      {{- end }}
    {{- with .Values.networkPolicy.admins }}
    - ports: [{port: 9090}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 8080}]
      to:
        {{- list $replicas | toYaml | nindent 8 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
