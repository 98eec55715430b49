package gateway

import (
	"testing"
	"time"
)

// LoseAllPatience has every request that must wait for the CPU count as having waited too long. The test cannot be parallel.
func LoseAllPatience(t *testing.T) {
	before := longestWait
	longestWait = -time.Second
	t.Cleanup(func() { longestWait = before })
}
