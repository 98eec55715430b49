package gateway

import (
	"context"
	"errors"
	"time"
)

func (g *Gateway) isDraining() bool { return g.serving.Err() != nil }

// Drain fails readiness, and ends the standing streams so that their clients connect elsewhere. Requests are still
// served, by other replicas if there are any. It returns once no call is in flight or waits for an answer, or ctx ends.
func (g *Gateway) Drain(ctx context.Context) {
	if g.cluster != nil {
		g.cluster.Leave(ctx)
	}
	g.drain()
	for ctx.Err() == nil && g.isBusy() {
		time.Sleep(5 * time.Millisecond)
	}
}

// isBusy counts streams only after [Gateway.HangUp], since some stay until then. A server's Shutdown does not wait for bare ones.
func (g *Gateway) isBusy() bool {
	return g.calls.inUse() > 0 || g.tickets.areAwaited() || g.sessions.reachable.Err() != nil && g.streams.inUse() > 0
}

// HangUp tells a draining gateway that its port takes no more requests. Calls that wait for
// a client's answer fail, since none can come, and the streams that it passes on for other replicas end.
func (g *Gateway) HangUp() {
	g.sessions.hangUp()
	g.tickets.close()
}

// Close cuts off the calls that remain, and records them. A lone gateway closes its backend sessions,
// and a replica leaves them for the others. The audit log and the cluster stay open.
func (g *Gateway) Close() error {
	g.end(errStopping)
	g.tickets.close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	g.Drain(ctx)
	if g.router != nil {
		g.router.Close()
	}
	g.work.Wait()
	g.turnstile.Close()
	return errors.Join(g.limiter.Close(), g.approvals.Close())
}
