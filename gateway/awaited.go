package gateway

// areAwaited reports whether a client may yet come back with a ticket.
func (o *ticketOffice) areAwaited() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.open.Len() > 0
}
