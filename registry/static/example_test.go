package static_test

import (
	"context"
	"fmt"

	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/registry/static"
)

func Example() {
	source := static.New()
	source.Set([]*registry.Server{{Name: "search"}})
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	source.Watch(ctx, func(view registry.View) {
		fmt.Println(view.Servers[0].Name)
		stop()
	})
	// Output: search
}
