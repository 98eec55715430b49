package export

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/audit/logfile"
)

const (
	pollPeriod = 250 * time.Millisecond
	savePeriod = time.Second
	maxSkipped = 1 << 16 // lines read for one batch, when the sink wants few of them
)

// A follower feeds one courier from a live log.
type follower struct {
	*courier
	log    *audit.Log
	store  store
	reader *logfile.Reader

	read    cursor // after the batch in hand
	done    cursor // after the last batch that was delivered
	saved   cursor
	savedAt time.Time

	taken  atomic.Uint64 // done.Seq
	oldest atomic.Int64  // time of the first record in hand, in Unix microseconds, or zero
}

func newFollower(log *audit.Log, name string, o Options) (*follower, error) {
	c, err := newCourier(name, o)
	if err != nil {
		return nil, err
	}
	f := &follower{courier: c, log: log, store: store{log: log.Dir(), prefix: filepath.Join(o.StateDir, "sinks", name)}}
	if err := os.MkdirAll(filepath.Dir(f.store.prefix), 0o700); err != nil {
		return nil, err
	}
	if f.done, err = f.store.load(); err != nil {
		c.logger.Warn("the audit sink starts again from the oldest record", "reason", err)
	}
	c.setAside, f.saved = f.store.setAside, f.done
	f.rewind()
	return f, nil
}

// rewind goes back to the last delivery.
func (f *follower) rewind() {
	if f.reader != nil {
		_ = f.reader.Close()
	}
	f.reader = logfile.NewReader(f.log.Dir(), logfile.Position{File: f.done.File, Offset: f.done.Offset})
	f.read, f.pending, f.size = f.done, nil, 0
	f.taken.Store(f.done.Seq)
}

// run follows the log until waiting ends, and then until it has caught up or failed.
func (f *follower) run(ctx, waiting context.Context) {
	defer func() {
		f.save()
		_ = f.reader.Close()
	}()
	for ctx.Err() == nil {
		last := waiting.Err() != nil
		more, err := f.gather()
		if err != nil {
			f.failed(err)
			f.rewind()
			if !sleep(waiting, time.Second) {
				return
			}
			continue
		}
		if f.deliver(ctx, f.again(waiting)) != nil {
			return
		}
		f.done = f.read
		f.taken.Store(f.done.Seq)
		f.oldest.Store(0)
		if time.Since(f.savedAt) >= savePeriod {
			f.save()
		}
		if !more && last {
			return
		} else if !more {
			sleep(waiting, pollPeriod)
		}
	}
}

// again retries for as long as the gateway runs, and once more when it stops.
func (f *follower) again(waiting context.Context) func(error, time.Duration) bool {
	return func(_ error, pause time.Duration) bool {
		f.save()
		if waiting.Err() != nil {
			return false
		}
		sleep(waiting, pause)
		return true
	}
}

// gather fills a batch, and reports whether the log may have more.
func (f *follower) gather() (more bool, err error) {
	for n := 0; n < maxSkipped && !f.full(); n++ {
		line, err := f.reader.Next()
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		entry, ok := logfile.Parse(line)
		if err := f.add(line, &entry); err != nil {
			return false, err
		}
		at := f.reader.Position()
		f.read.File, f.read.Offset = at.File, at.Offset
		if ok {
			f.read.Seq = entry.Seq
		}
		if len(f.pending) == 1 {
			f.oldest.Store(f.pending[0].Time.UnixMicro())
		}
	}
	return true, nil
}

// save keeps the cursor. If it cannot, a restart only sends more records twice.
func (f *follower) save() {
	if f.done == f.saved {
		return
	}
	f.savedAt = time.Now()
	if err := f.store.save(f.done); err != nil {
		f.logger.Warn("saving the audit sink's cursor", "error", err)
	}
	f.saved = f.done
}

func (f *follower) lag() uint64 {
	taken := f.taken.Load()
	return max(f.log.Seq(), taken) - taken
}

func (f *follower) register(r prometheus.Registerer) {
	with := promauto.With(r)
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "mcp_gateway_audit_sink_" + name, Help: help, ConstLabels: prometheus.Labels{"sink": f.name}}
	}
	counter := func(name, help string, n *atomic.Uint64) {
		with.NewCounterFunc(prometheus.CounterOpts(opts(name, help)), func() float64 { return float64(n.Load()) })
	}
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts(opts(name, help)), value)
	}
	counter("delivered_total", "Audit records that a sink has taken.", &f.delivered)
	counter("set_aside_total", "Audit records that a sink will never take.", &f.rejected)
	counter("failures_total", "Attempts to deliver that failed.", &f.failures)
	gauge("lag_records", "Audit records that a sink has yet to pass.", func() float64 { return float64(f.lag()) })
	gauge("lag_seconds", "Age of the oldest audit record that waits for a sink.", func() float64 {
		if oldest := f.oldest.Load(); oldest != 0 {
			return time.Since(time.UnixMicro(oldest)).Seconds()
		}
		return 0
	})
	gauge("up", "Whether a sink's last delivery succeeded.", func() float64 {
		if f.failing.Load() {
			return 0
		}
		return 1
	})
}
