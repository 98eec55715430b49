// Package audit writes the gateway's audit log: JSON lines, each of which holds the hash of
// the one before. A request that cannot be recorded must not run.
package audit

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/mcpgateway/mcp-gateway/audit/logfile"
	"github.com/mcpgateway/mcp-gateway/audit/mask"
)

// ErrClosed is returned for a record that arrives after [Log.Close].
var ErrClosed = errors.New("the audit log is closed")

// A Log appends records to the files of one directory. Its methods may be called concurrently,
// and none keeps a Record or its slices.
type Log struct {
	options  Options
	masker   *mask.Masker
	lock     *flock.Flock
	metrics  *metrics
	refusals refusals
	failure  atomic.Pointer[error]    // why records cannot be written
	tools    atomic.Pointer[[]string] // still to be saved
	stop     context.CancelFunc
	keeper   sync.WaitGroup

	savedHead logfile.Head // belongs to sync

	queueMu sync.Mutex
	queue   *batch // gathers records while another batch is written
	stamper stamper

	writeMu sync.Mutex // taken before queueMu
	chain   *chain
	backlog backlog
	spare   *batch
	closed  bool
}

// Open continues the log in a directory, or begins one. It fails if another process is writing there.
// A full disk does not fail it: [Log.Err] reports that until there is room.
func Open(o Options) (*Log, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	o = o.withDefaults()
	masker, err := mask.New(o.Mask)
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(o.Dir)
	if err != nil {
		return nil, err
	}
	chain, found, err := resume(o)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("resuming the audit log: %w", err), lock.Unlock())
	}
	l := &Log{options: o, masker: masker, lock: lock, chain: chain, queue: new(batch), stamper: newStamper(o.Replica)}
	l.metrics = newMetrics(l)
	l.Conclude(&Record{Event: LogOpen, Detail: found})
	l.sync()
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.keeper.Go(func() { l.keep(ctx) })
	l.keeper.Go(func() { every(ctx, retryPeriod, l.catchUp) })
	return l, nil
}

func lockDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the audit directory: %w", err)
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking the audit directory: %w", err)
	case !locked:
		return nil, fmt.Errorf("another process is writing to the audit directory %s: stop it, or give each replica its own audit.dir", dir)
	}
	return lock, nil
}

func newRunID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// Masker returns the masker that the log's options describe.
func (l *Log) Masker() *mask.Masker { return l.masker }

// Dir returns the directory that holds the files.
func (l *Log) Dir() string { return l.options.Dir }

// Seq returns the sequence number of the last record written.
func (l *Log) Seq() uint64 { return l.chain.written.Load() }

// SetTools says which tools are on offer, each written server/tool, and keeps the slice.
// They are saved beside the log, from where a report learns of those that nobody uses.
func (l *Log) SetTools(tools []string) { l.tools.Store(&tools) }

// Write returns once the record is handed to the operating system. If it fails, what the record
// announces must not be done. It fails for as long as a concluded record waits.
func (l *Log) Write(r *Record) error { return l.submit(r, false) }

// Conclude is [Log.Write] for something that has happened already: a record that cannot be
// written waits in memory, and is tried again until it can.
func (l *Log) Conclude(r *Record) { _ = l.submit(r, true) }

// Err returns why records cannot be written, or nil if they can. It clears by itself.
func (l *Log) Err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// submit queues a record. Whoever gets to write first writes all that is queued.
func (l *Log) submit(r *Record, keep bool) error {
	l.queueMu.Lock()
	b := l.queue
	place := b.add(l, r, keep)
	l.queueMu.Unlock()
	runtime.Gosched() // lets the calls that are ready to run join this write

	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if !b.done {
		l.flushLocked()
	}
	var err error
	if place >= b.written {
		err = b.err
	}
	b.collected++
	if b.collected == len(b.entries) && b.reset() {
		l.spare = b
	}
	return err
}

func (l *Log) flushLocked() {
	next := l.spare
	l.spare = nil
	if next == nil {
		next = new(batch)
	}
	l.queueMu.Lock()
	b := l.queue
	l.queue = next
	l.queueMu.Unlock()

	b.done = true
	if l.closed {
		b.err = ErrClosed
		return
	}
	if b.err = l.backlog.writeTo(l.chain); b.err == nil {
		b.written, b.err = l.chain.append(b.bodies())
	}
	if b.err != nil {
		l.failLocked(b.err)
		l.metrics.dropped.Add(float64(l.backlog.adopt(b)))
		return
	}
	if l.options.Sync == SyncAlways {
		if b.err = l.chain.file.Sync(); b.err != nil {
			b.written = 0
			l.failLocked(b.err)
			return
		}
	}
	l.recoverLocked()
}

// failLocked leaves a record of the outage waiting, which also serves to find out when it is over.
func (l *Log) failLocked(err error) {
	l.metrics.failures.Inc()
	if l.failure.Swap(&err) != nil {
		return
	}
	l.options.Logger.Error("the audit log cannot be written; calls are refused until it can", "error", err)
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	l.backlog.add(l.appendBody(nil, &Record{Event: LogOutage, Error: err.Error()}))
}

func (l *Log) recoverLocked() {
	if l.failure.Load() != nil {
		l.failure.Store(nil)
		l.options.Logger.Info("the audit log can be written again")
	}
}

// Close writes what waits, syncs, and frees the directory. It fails if records were lost.
func (l *Log) Close() error {
	l.stop()
	l.keeper.Wait()
	l.saveTools()
	l.writeCounts(true)
	l.Conclude(&Record{Event: LogClose})
	l.sync()

	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.closed {
		return nil
	}
	var lost error
	if n := len(l.backlog.bodies); n > 0 {
		lost = fmt.Errorf("%d audit records were never written: %w", n, l.Err())
	}
	l.closed = true
	l.failure.Store(&ErrClosed)
	return errors.Join(lost, l.chain.closeFile(), l.lock.Unlock())
}
