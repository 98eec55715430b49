// Package mcpgateway holds the example policy. The gateway itself is in package gateway,
// and its command in cmd/mcp-gateway.
package mcpgateway

import _ "embed" // for the directive below

// ExamplePolicy is the text of policies.yaml, with which the demo runs.
//
//go:embed policies.yaml
var ExamplePolicy string
