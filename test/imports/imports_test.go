// Package imports holds the packages to the one-way imports of docs/architecture.md.
package imports

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/mcpgateway/mcp-gateway"

// rows lists the rooms from the top. A room is a folder and all below it that is not listed itself.
// It may import its own packages and those of lower rows.
var rows = [][]string{
	{"cmd", "examples", "test", "internal/gatewaytest", "internal/audittest"},
	{"internal/demo"},
	{"internal/service", "internal/doctor"},
	{"internal/admin"},
	{"internal/config", "internal/serverlist"},
	{"gateway"},
	{"gateway/fleet", "gateway/handover"},
	{"gateway/catalog"},
	{"gateway/upstream"},
	{"gateway/auth", "gateway/credential", "gateway/limit", "gateway/approval", "gateway/pin", "gateway/schema", "gateway/search", "gateway/tracing", "gateway/turnstile"},
	{"gateway/cluster", "gateway/wire"},
	{"registry", "policy", "audit", "loadbalance"},
	{"tlsclient"},
	{"internal/pemfile"},
	{"", "rawjson", "internal/build", "internal/yamlfile"},
}

func roomOf(path string) (room string, row int) {
	row = -1
	for i, rooms := range rows {
		for _, candidate := range rooms {
			within := path == candidate || candidate != "gateway" && strings.HasPrefix(path, candidate+"/")
			if within && len(candidate) >= len(room) {
				room, row = candidate, i
			}
		}
	}
	return room, row
}

func TestImportsPointDown(t *testing.T) {
	listed, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...").Output()
	require.NoError(t, err)
	require.Contains(t, string(listed), module+"/gateway/wire")
	for line := range strings.Lines(string(listed)) {
		ours := slices.DeleteFunc(strings.Fields(line), func(path string) bool { return !strings.HasPrefix(path, module) })
		for i, path := range ours {
			ours[i] = strings.TrimPrefix(strings.TrimPrefix(path, module), "/")
		}
		from, fromRow := roomOf(ours[0])
		assert.NotEqual(t, -1, fromRow, "%s has no room", ours[0])
		for _, imported := range ours[1:] {
			to, toRow := roomOf(imported)
			assert.True(t, to == from || toRow > fromRow, "%s must not import %s", ours[0], imported)
		}
	}
}
