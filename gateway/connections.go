package gateway

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// spareAfter is longer than replicas keep a connection to each other idle, and makes it unlikely that a request crosses the closing.
const spareAfter = 2 * time.Second

// ManageConnections has the gateway bound and pace the connections of a server that is yet to start, and use their
// sockets itself where that is cheaper. So the gateway must be the server's whole handler, with nothing wrapped around it.
func (g *Gateway) ManageConnections(server *http.Server) {
	idle, _ := lru.New[net.Conn, time.Time](math.MaxInt)
	server.ConnContext = withSocket
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		limit := int64(g.state.Load().MaxConnections)
		switch state {
		case http.StateNew:
			// This runs in the loop that accepts. So while the CPU is short, new connections, which each cost as much as several calls, wait in the kernel.
			g.turnstile.Pass("") // which is no tenant's name
			// One past the limit takes the place of the longest idle, so that nobody can hoard them.
			// If all are in use it is closed at once, which a balancer takes as a reason to try elsewhere.
			if g.connections.Add(1) > limit && !closeLongestIdle(idle) {
				g.metrics.connectionsRefused.Inc()
				conn.Close()
			}
		case http.StateIdle:
			if g.connections.Load() > limit/2 { // below that, a request need not pay for the list
				idle.Add(conn, time.Now())
			}
		case http.StateActive:
			idle.Remove(conn)
		case http.StateClosed:
			idle.Remove(conn)
			g.connections.Add(-1)
		case http.StateHijacked: // it counts until its stream ends
		}
	}
}

func closeLongestIdle(idle *lru.Cache[net.Conn, time.Time]) bool {
	conn, since, found := idle.GetOldest()
	if !found || time.Since(since) < spareAfter || !idle.Remove(conn) {
		return false
	}
	go conn.Close() // closing TLS writes
	return true
}

type socketKey struct{}

func withSocket(ctx context.Context, conn net.Conn) context.Context {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		socket, _ := tcp.SyscallConn() // fails only for a nil connection
		return context.WithValue(ctx, socketKey{}, socket)
	}
	return ctx
}

// socketOf returns the socket that a request has to itself, or nil.
func socketOf(r *http.Request) syscall.RawConn {
	if r.Proto != "HTTP/1.1" {
		return nil
	}
	socket, _ := r.Context().Value(socketKey{}).(syscall.RawConn)
	return socket
}
