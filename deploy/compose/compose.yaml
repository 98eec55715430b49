# One gateway and one Nacos, on one machine. docs/deployment.md says how to start them.
name: mcp-gateway

services:
  gateway:
    build: ../..
    restart: unless-stopped
    depends_on:
      nacos-password: {condition: service_completed_successfully}
    environment:
      JWT_SECRET: ${JWT_SECRET:?run ./make-env first}
      NACOS_PASSWORD: &password ${NACOS_PASSWORD:?run ./make-env first}
    ports:
      - 127.0.0.1:8080:8080 # MCP
      - 127.0.0.1:9090:9090 # console and metrics
    volumes:
      # The folder, not its files: a mounted file does not follow an editor's rename.
      - ./config:/etc/mcp-gateway:ro
      - gateway:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    stop_grace_period: 75s # calls get 60 s, and sinks 10 s

  nacos:
    image: &nacos nacos/nacos-server:v3.1.0
    restart: unless-stopped
    environment:
      MODE: standalone
      NACOS_AUTH_ENABLE: "true" # or anyone who reaches Nacos could register tools
      NACOS_AUTH_TOKEN: ${NACOS_AUTH_TOKEN:?run ./make-env first}
      NACOS_AUTH_IDENTITY_KEY: identity
      NACOS_AUTH_IDENTITY_VALUE: ${NACOS_AUTH_IDENTITY_VALUE:?run ./make-env first}
    ports:
      - 127.0.0.1:8848:8848 # API
      - 127.0.0.1:9848:9848 # gRPC
      - 127.0.0.1:8849:8080 # console
    volumes:
      - nacos:/home/nacos/data
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8848/nacos/v3/admin/core/state/readiness"]
      interval: 5s
      start_period: 3m

  # A new Nacos has no administrator until one is given a password. Later runs only prove it.
  nacos-password:
    image: *nacos
    depends_on:
      nacos: {condition: service_healthy}
    environment:
      NACOS_PASSWORD: *password
    entrypoint:
      - sh
      - -c
      - |
        users=http://nacos:8848/nacos/v3/auth/user
        curl -sS -o /dev/null "$$users/admin" --data-urlencode "password=$$NACOS_PASSWORD"
        curl -fsS -o /dev/null "$$users/login" -d username=nacos --data-urlencode "password=$$NACOS_PASSWORD"

volumes:
  gateway:
  nacos:
