# yaml-language-server: $schema=../../../schemas/gateway.schema.json
listen: 0.0.0.0:8080
admin:
  listen: 0.0.0.0:9090
state_dir: /data/state
audit:
  dir: /data/audit

auth:
  jwt:
    # The tokens that `mcp-gateway token` makes.
    - {issuer: mcp-gateway, audience: mcp-gateway, secret: "${JWT_SECRET}"}

nacos:
  addresses: [nacos:8848]
  username: nacos
  password: ${NACOS_PASSWORD}
