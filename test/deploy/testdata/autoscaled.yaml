image:
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullSecrets: [registry]
autoscaling: {enabled: true}
disruptionBudget: {maxUnavailable: 25%}
env:
  - {name: CLUSTER_SECRET, valueFrom: {secretKeyRef: {name: gateway, key: cluster-secret}}}
envFrom: [{secretRef: {name: more, optional: true}}]
config:
  trial_policy: policies.next.yaml
  cluster:
    redis: ${file:/secrets/gateway/redis-url}
    secret: ${CLUSTER_SECRET}
files:
  policies.next.yaml: |
    tenants: {acme: {servers: [crm]}}
httpRoute: {enabled: true, host: mcp.example.com, parentRefs: [{name: public, namespace: gateways}]}
networkPolicy: {enabled: false}
service: {port: 80, annotations: {example.com/internal: "true"}}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, operator: Exists}]
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]
