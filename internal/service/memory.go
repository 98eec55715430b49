package service

import "github.com/KimMachineGun/automemlimit/memlimit"

// TuneMemory fits Go's collector to a process that does nothing but run a gateway.
// It keeps within the container's memory limit, unless GOMEMLIMIT says otherwise.
func TuneMemory() {
	_, _ = memlimit.Set(memlimit.WithRatio(0.9), memlimit.WithProvider(memlimit.FromCgroup)) // fails where there is no limit
}
