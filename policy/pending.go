package policy

import (
	"errors"
	"time"

	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// Parse compiles a policy and runs its tests.
func Parse(name string, text []byte) (*Policy, error) { return nil, errors.ErrUnsupported }

type condition struct{}
type call struct{}

func newCall(*Caller, []string, Item, rawjson.Value, time.Time) *call { return nil }
func (*condition) holds(*call) (bool, error)                          { return false, errors.ErrUnsupported }
