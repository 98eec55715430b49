package gateway

import "time"

// longestWait is how long a request may have waited for the CPU and still be served. Its client may well have given up by then.
var longestWait = 5 * time.Second

// tryPass reports whether there is CPU for the request at once. If not, its connection will close unless it waits its turn:
// a client that got quick answers could ask again without end, whereas new connections are paced.
func (v *visit) tryPass() bool {
	if v.turnstile.TryPass() {
		return true
	}
	v.out.closeConnectionAfter()
	return false
}

// awaitTurn returns once there is CPU for the request, and reports whether it is still to be served.
func (v *visit) awaitTurn() bool {
	// A tenant's line must leave connections for the others, and HTTP/2 carries many requests on one.
	if !v.waiting.take(1, int64(v.state.MaxConnections), v.tenant()) {
		return false
	}
	defer v.waiting.give(1, v.tenant())
	joined := time.Now()
	v.turnstile.Pass(v.identity.Tenant)
	waited := time.Since(joined)
	if !v.isDraining() {
		delete(v.out.w.Header(), "Connection")
	}
	if waited > time.Second && v.http.ContentLength != 0 {
		v.out.expectBody(joined.Add(waited), 0) // even that of a refused request is read, to keep the connection
	}
	return waited <= longestWait && (v.state == v.Gateway.state.Load() || v.catchUp())
}

// Waiting returns how many requests wait for the CPU.
func (g *Gateway) Waiting() int { return int(g.waiting.inUse()) }
