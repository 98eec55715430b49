# Relative paths start at this file's folder. ${NAME} and ${file:PATH} work in any value.
# `mcp-gateway check` validates this file, and a running gateway takes up changes to it.

listen: 127.0.0.1:8080 # agents connect to http://127.0.0.1:8080/mcp
admin:
  listen: 127.0.0.1:9090 # health, metrics and the admin API
policy: policies.yaml

auth:
  jwt:
    # The tokens that `mcp-gateway token` makes.
    - issuer: mcp-gateway
      audience: mcp-gateway
      secret: ${file:secrets/jwt.key}
    # Your company's sign-in. Its keys are found by OIDC discovery.
    # - issuer: https://idp.example.com/realms/acme
    #   audience: mcp-gateway
    #   claims: {tenant: tenant, roles: realm_access.roles}

# Servers that register in Nacos are found by themselves.
# nacos:
#   addresses: [127.0.0.1:8848]
#   username: ${NACOS_USERNAME}
#   password: ${NACOS_PASSWORD}

audit:
  dir: audit

servers:
  # search:
  #   urls: [https://mcp.example.com/mcp]
  #   headers: {Authorization: "Bearer ${SEARCH_KEY}"}
  # files:
  #   command: [npx, -y, "@modelcontextprotocol/server-filesystem", /srv/docs]
