package gateway

import "time"

// longestWait is how long a request may have waited for the CPU and still be served. Its client may well have given up by then.
var longestWait = 5 * time.Second

// takeTurn returns once there is CPU for the request, and reports whether it is still to be served.
func (v *visit) takeTurn() bool {
	if v.turnstile.TryPass() {
		return true
	}
	// Connections alone would not bound the line, as HTTP/2 carries many requests on one.
	if !v.waiting.take(1, int64(v.state.MaxConnections), v.tenant()) {
		return false
	}
	defer v.waiting.give(1, v.tenant())
	joined := time.Now()
	v.turnstile.Pass(v.identity.Tenant)
	waited := time.Since(joined)
	if waited > time.Second {
		v.out.expectBody(joined.Add(waited), 0) // even that of a refused request is read, to keep the connection
	}
	return waited <= longestWait && (v.state == v.Gateway.state.Load() || v.catchUp())
}

// Waiting returns how many requests wait for the CPU.
func (g *Gateway) Waiting() int { return int(g.waiting.inUse()) }
