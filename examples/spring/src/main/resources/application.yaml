server: {address: 127.0.0.1, port: 8002}
spring.ai:
  mcp.server: {name: inventory, version: 1.0.0, protocol: SSE} # or STREAMABLE
  alibaba.mcp.nacos:
    server-addr: ${NACOS_ADDRESS:127.0.0.1:8848}
    namespace: public
    username: ${NACOS_USERNAME:}
    password: ${NACOS_PASSWORD:}
    ip: 127.0.0.1 # in production, an address that the gateway can reach
    register.enabled: true
