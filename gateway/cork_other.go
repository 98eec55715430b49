//go:build !linux

package gateway

import "syscall"

func cork(syscall.RawConn) bool { return false }
func uncork(syscall.RawConn)    {}
