# A Secret, since any header, URL or argument in gateway.yaml may hold a credential.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "mcp-gateway.name" . }}-config
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
data:
  gateway.yaml: {{ include "mcp-gateway.config" . | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mcp-gateway.name" . }}-files
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
{{- $files := deepCopy .Values.files }}
{{- with .Values.policy }}{{ $_ := set $files "policies.yaml" . }}{{ end }}
data:
  {{- toYaml $files | nindent 2 }}
