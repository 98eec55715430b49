# docker build --build-arg VERSION=1.2.3 --tag mcp-gateway .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/mcpgateway/mcp-gateway/internal/build.version=$VERSION" \
    -o /out/mcp-gateway ./cmd/mcp-gateway
RUN mkdir -p /writable/data /writable/tmp

# No shell and no runtime. For stdio servers, copy the binary into an image that has theirs.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /writable/ /
COPY --from=build /out/mcp-gateway /usr/local/bin/
COPY LICENSE /usr/share/doc/mcp-gateway/
LABEL org.opencontainers.image.title=mcp-gateway org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin HOME=/tmp
WORKDIR /etc/mcp-gateway
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["mcp-gateway"]
CMD ["serve"]
