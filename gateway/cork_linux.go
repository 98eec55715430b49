package gateway

import "syscall"

// cork has the kernel send only full packets, and reports whether it will. That lasts until uncork.
func cork(socket syscall.RawConn) bool { return socket != nil && setCork(socket, 1) == nil }

func uncork(socket syscall.RawConn) { _ = setCork(socket, 0) }

func setCork(socket syscall.RawConn, on int) error {
	return socket.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CORK, on) })
}
