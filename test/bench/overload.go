//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// reportOverload offers three times what the gateway can do, on a schedule that does not wait for answers.
func reportOverload() {
	for _, share := range []int{100} {
		overload(share)
	}
}

// throttle stops the process for all but a share of each 100 ms, as a container's CPU limit does.
func (p *proxy) throttle(percent int) (stop func()) {
	loop := exec.Command("taskset", "-c", "1", "bash", "-c",
		fmt.Sprintf("while kill -STOP %[1]d; do read -rt 0.%03[2]d; kill -CONT %[1]d; read -rt 0.%03[3]d; done", p.cmd.Process.Pid, 100-percent, percent))
	loop.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(loop.StdinPipe()) // which stays silent, so that read is a sleep
	check(loop.Start())
	return func() {
		check(loop.Process.Kill())
		_ = loop.Wait() // which reports the signal
	}
}

func overload(percent int) {
	gateway := variant{}.start()
	defer gateway.stop()
	if percent < 100 {
		defer gateway.throttle(percent)()
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the load's own collector would slow the backend
	e, best := small.against(gateway), sample{}
	for _, connections := range []int{32, 256, 1024} {
		if s := (load{size: small.size, connections: connections}).run(gateway, e, *seconds); s.rate > best.rate {
			best = s
		}
	}
	peak, idle, used := best.rate, gateway.memory("VmRSS"), gateway.cpu()
	f := &flood{address: strings.TrimPrefix(gateway.url, "http://"), request: wireForm(e.request(http.MethodPost, strings.Replace(e.body, "@ID@", "1", 1)))}
	length := 15 * time.Duration(*seconds) * time.Second
	defer gateway.record()()
	var fifths []string
	var before int64
	f.run(3*peak, length, func() {
		now := f.completed.Load()
		fifths = append(fifths, fmt.Sprintf("%.0f%% in %.0f MiB", 100*float64(now-before)/(length/5).Seconds()/peak, gateway.memory("VmRSS")))
		before = now
	})

	perSecond := func(n *atomic.Int64) float64 { return float64(n.Load()) / length.Seconds() }
	fmt.Printf("Overload, on %d%% of a core: the peak is %.0f calls/s. Of %.0f/s that were due (%.1f times), it completes %.0f/s (%.0f%% of the peak; target 80%%), "+
		"refuses %.0f/s and drops %.0f/s; %.0f/s found all %d connections waiting. From %.0f MiB resident, by fifths: %s\n",
		percent, peak, perSecond(&f.due), perSecond(&f.due)/peak, perSecond(&f.completed), 100*perSecond(&f.completed)/peak,
		perSecond(&f.refused), perSecond(&f.dropped), perSecond(&f.unsent), floodConnections, idle, strings.Join(fifths, ", "))
	used = gateway.cpu() - used
	fmt.Printf("CPU per completed call: %s at the peak, %s under overload, when it had %.1f%% of the core\n",
		micros(best.cpu), micros(used/time.Duration(max(f.completed.Load(), 1))), 100*used.Seconds()/length.Seconds())
}

// floodConnections is more than one tenant may have calls in flight, and with the backend's fits 20,000 open files.
const floodConnections = 10_000

// A flood sends each call when it is due, on a new connection if all the others are waiting.
type flood struct {
	address string
	request []byte
	end     time.Time

	due, completed, refused, dropped, unsent atomic.Int64
}

// run calls tell after each fifth of the time.
func (f *flood) run(rate float64, length time.Duration, tell func()) {
	var senders sync.WaitGroup
	// Calls fall due evenly, but this loop wakes once a millisecond. So it hands out that many ahead.
	next := make(chan struct{}, int(rate/1000))
	began, opened, samples := time.Now(), 0, 0
	f.end = began.Add(length)
	for ; samples < 5; time.Sleep(time.Millisecond) {
		for due := int64(min(time.Since(began), length).Seconds() * rate); f.due.Load() < due; f.due.Add(1) {
			select {
			case next <- struct{}{}:
			default:
				if opened == floodConnections {
					f.unsent.Add(1)
					continue
				}
				opened++
				senders.Go(func() { f.send(next) })
			}
		}
		if time.Since(began) >= length*time.Duration(samples+1)/5 {
			samples++
			tell()
		}
	}
	close(next)
	senders.Wait()
}

// send makes a call, and then another for each signal. An answer that comes after the end does not count.
func (f *flood) send(next <-chan struct{}) {
	conn, err := (&net.Dialer{Deadline: f.end}).Dial("tcp", f.address)
	if err == nil {
		defer conn.Close()
		err = conn.SetDeadline(f.end)
	}
	for answer, more := make([]byte, 1024), true; err == nil && more; {
		if err = f.call(conn, answer); err == nil {
			_, more = <-next
		}
	}
	if err != nil && !os.IsTimeout(err) {
		f.dropped.Add(1)
	}
}

// call parses no HTTP, which would take the backend's half of the core. Every answer is small, and ends with its JSON.
func (f *flood) call(conn net.Conn, answer []byte) error {
	_, err := conn.Write(f.request)
	size := 0
	for err == nil && !bytes.HasSuffix(answer[:size], []byte("}")) {
		var n int
		n, err = conn.Read(answer[size:])
		size += n
	}
	switch {
	case err != nil:
	case bytes.Contains(answer[:size], []byte(endMark)):
		f.completed.Add(1)
	default:
		f.refused.Add(1)
	}
	return err
}
