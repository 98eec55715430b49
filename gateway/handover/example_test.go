package handover_test

import (
	"crypto/tls"
	"fmt"

	"github.com/mcpgateway/mcp-gateway/gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/gateway/handover"
)

func ExampleAcceptReplicas() {
	public := new(tls.Certificate)
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return public, nil }}
	handover.AcceptReplicas(config, cluster.NewSealer("the secret that all of the replicas share"))

	for _, name := range []string{"mcp.example.com", "replica.mcp-gateway.internal"} {
		shown, _ := config.GetCertificate(&tls.ClientHelloInfo{ServerName: name})
		fmt.Println(name, "gets the public certificate:", shown == public)
	}
	// Output:
	// mcp.example.com gets the public certificate: true
	// replica.mcp-gateway.internal gets the public certificate: false
}
