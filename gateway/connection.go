package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"syscall"
)

type socketKey struct{}

// ConnContext is for the field of that name in the [http.Server] that serves the gateway. The gateway works without it, but less well.
//
// It runs in the loop that accepts. While the CPU is short it takes turns there with the tenants, so that
// other new connections, each of which costs as much as several calls, wait in the kernel.
func (g *Gateway) ConnContext(ctx context.Context, conn net.Conn) context.Context {
	g.turnstile.Pass("listener")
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
	if r.ProtoMajor != 1 {
		return nil
	}
	socket, _ := r.Context().Value(socketKey{}).(syscall.RawConn)
	return socket
}

// MaxConnections returns how many connections the server that serves the gateway should allow.
func (g *Gateway) MaxConnections() int { return g.state.Load().MaxConnections }
