package nacos_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/registry/nacos"
)

func ExampleClient_Watch() {
	client, err := nacos.New(nacos.Options{Addresses: []string{"127.0.0.1:8848"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	client.Watch(context.Background(), func(view registry.View) {
		for _, server := range view.Servers {
			fmt.Println(server.Name, server.Default)
		}
	})
}

func ExampleParseConfigRef() {
	ref, _ := nacos.ParseConfigRef("nacos://prod/GATEWAY/policies.yaml")
	fmt.Println(ref.Namespace, ref.Group, ref.DataID)
	// Output: prod GATEWAY policies.yaml
}
