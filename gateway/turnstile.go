package gateway

import (
	"hash/maphash"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// crowded is how many calls may be in flight before requests take turns.
const crowded = 128

// A turnstile lets in one request each time that all other work has had the CPU. While there is CPU to spare that
// is no wait at all. When there is not, calls finish before others begin, instead of all crawling along together,
// each with a connection to its backend. Refusing would not help, as it costs nearly as much as serving.
type turnstile struct {
	mu      sync.Mutex
	waiting atomic.Int32
}

// Tenants are spread over the turnstiles, so that few queue behind a noisy one. Like the CPU, they are the whole process's.
var (
	turnstiles             [256]turnstile
	turnstileSeed          = maphash.MakeSeed()
	turnsAsked, turnsTaken atomic.Int64
)

func (v *visit) takeTurn() {
	t := &turnstiles[maphash.String(turnstileSeed, v.identity.Tenant)%uint64(len(turnstiles))]
	if t.waiting.Load() == 0 && v.calls.inUse() < crowded {
		return
	}
	turnsAsked.Add(1)
	defer turnsTaken.Add(1)
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	runtime.Gosched()
}

// PaceConnections is for a server to call before it serves a new connection. While many requests wait for the CPU, it lets
// one in for each hundred served. More would only lengthen the queue, and one costs as much CPU as several calls.
func PaceConnections() {
	for began := turnsTaken.Load(); ; time.Sleep(time.Millisecond) {
		if taken := turnsTaken.Load(); turnsAsked.Load()-taken < 2*crowded || taken-began >= 100 {
			return
		}
	}
}
