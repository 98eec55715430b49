package gateway

// areAwaited reports whether a client may yet come back with a ticket.
func (o *ticketOffice) areAwaited() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.open.Len() > 0
}

// HangUp tells a draining gateway that its port takes no more requests. Calls that wait for
// a client's answer fail, since none can come, and the streams that it passes on for other replicas end.
func (g *Gateway) HangUp() {
	g.sessions.hangUp()
	g.tickets.close()
}
