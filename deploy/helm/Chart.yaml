apiVersion: v2
name: mcp-gateway
description: One URL for all your MCP servers, with sign-in, policy, limits and audit
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
