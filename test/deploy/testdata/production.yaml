replicas: 3
config:
  max_calls: 2000000 # which Helm holds as 2e+06
  cluster:
    redis: ${file:/secrets/gateway/redis-url}
    secret: ${file:/secrets/gateway/cluster-secret}
  audit:
    retain: 30d
    mask:
      keys: ["a list item so long that a writer of YAML would fold it over two lines, with <&> and 中文 in it"]
ingress: {enabled: true, className: nginx, host: mcp.example.com, tlsSecret: mcp-tls}
networkPolicy:
  clients: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  admins: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
dashboard: {enabled: true}
podLabels: {team: platform}
podAnnotations: {example.com/owner: platform}
