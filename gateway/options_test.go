package gateway

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimitsOnLoadShrinkWithTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for memory, want := range map[int64][]int64{1 << 30: {8192, 16384, 512 << 20}, 64 << 30: {10_000, 50_000, 2 << 30}} {
		debug.SetMemoryLimit(memory)
		s, err := Options{}.compile()
		require.NoError(t, err)
		assert.Equal(t, want, []int64{int64(s.MaxCalls), int64(s.MaxConnections), s.MaxBuffered})
	}
}
