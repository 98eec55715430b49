package service

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// LimitMemory keeps Go's heap within the container's memory limit, unless GOMEMLIMIT says otherwise. Call it before [Start].
func LimitMemory() {
	_, _ = memlimit.Set(memlimit.WithRatio(0.9), memlimit.WithProvider(memlimit.FromCgroup)) // fails where there is no limit
}

// busyHeadroom is how much garbage may gather between collections under load. With a small heap
// Go collects every 4 MiB, which is every few hundred calls.
const busyHeadroom = 32 << 20

// TendMemory is for a process that does nothing but run the service. Until ctx ends, it gives back what
// start-up has used, and has a busy gateway collect less often, unless GOGC says otherwise.
func (s *Service) TendMemory(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var allocated uint64
	starting, busy, tunes := true, false, os.Getenv("GOGC") == ""
	for tick := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		lately, live := samples[0].Value.Uint64()-allocated, samples[1].Value.Uint64()
		allocated += lately
		switch {
		case starting && s.Gateway.Ready() == nil:
			starting = false
			debug.FreeOSMemory()
			unmapProgram()
		case starting || !tunes:
		case lately > 1<<20:
			// The percentage also scales the 4 MiB that the heap may always reach.
			busy = true
			debug.SetGCPercent(max(int(100*busyHeadroom/max(live, 4<<20)), 100))
		case busy:
			busy = false
			debug.SetGCPercent(100)
		}
	}
}
