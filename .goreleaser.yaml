# goreleaser release --snapshot --clean
version: 2
project_name: mcp-gateway

builds:
  - main: ./cmd/mcp-gateway
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags:
      - -s -w -X github.com/mcpgateway/mcp-gateway/internal/build.version={{ .Version }}
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README*, docs, schemas, deploy/helm, deploy/systemd]

checksum:
  name_template: checksums.txt

# Archives are left in dist/, and uploaded nowhere.
release:
  disable: true
changelog:
  disable: true
