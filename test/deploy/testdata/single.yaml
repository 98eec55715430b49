# The least that the chart takes. The other files are laid over this one.
image: {repository: registry.example.com/mcp-gateway, tag: 1.0.0}
secrets: [gateway]
config:
  auth:
    jwt:
      - {issuer: test, audience: mcp-gateway, secret: "${file:/secrets/gateway/jwt.key}"}
policy: |
  roles:
    user: {allow: ["*/*"]}
  tenants:
    acme: {servers: ["*"], default_roles: [user]}
    007: {servers: [crm], versions: {crm: 1.10}} # which Helm would read as numbers, were this not text
