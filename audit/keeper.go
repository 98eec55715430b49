package audit

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit/logfile"
)

const (
	retryPeriod       = 100 * time.Millisecond
	diskWarningPeriod = 10 * time.Minute
	diskWarningShare  = 10 // percent free
)

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

// catchUp writes the records that wait, and the counts that are due.
func (l *Log) catchUp() {
	if l.Err() != nil {
		l.writeMu.Lock()
		if l.backlog.writeTo(l.chain) == nil {
			l.recoverLocked()
		}
		l.writeMu.Unlock()
	}
	if l.Err() == nil {
		l.writeCounts(false)
	}
}

// keep does the chores that fall due with time.
func (l *Log) keep(ctx context.Context) {
	checkpointed, warned := time.Now(), time.Time{}
	every(ctx, time.Second, func() {
		l.rotateIfDue()
		if time.Since(checkpointed) >= l.options.CheckpointEvery && l.Write(&Record{Event: LogCheckpoint}) == nil {
			checkpointed = time.Now()
		}
		l.sync()
		l.saveTools()
		if time.Since(warned) >= diskWarningPeriod && l.warnOfDisk() {
			warned = time.Now()
		}
	})
}

func (l *Log) rotateIfDue() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	c := l.chain
	switch {
	case c.file == nil:
		return
	case c.displaced():
		l.options.Logger.Error("the open audit file was moved, removed or cut by something else; beginning a new one", "file", c.file.Name())
		c.torn = false
	case c.size == 0 || time.Since(c.begun) < l.options.RotateEvery:
		return
	}
	if err := c.closeFile(); err != nil {
		l.failLocked(err)
	}
}

// sync puts the records on the disk and then saves the head, which thus never runs ahead of them.
// It holds no lock meanwhile, and only one goroutine calls it at a time.
func (l *Log) sync() {
	l.writeMu.Lock()
	f, head, closed := l.chain.file, l.chain.head, l.closed
	l.writeMu.Unlock()
	if closed || head == l.savedHead {
		return
	}
	if f != nil {
		if err := f.Sync(); err != nil && !errors.Is(err, os.ErrClosed) { // closing has synced it
			l.writeMu.Lock()
			defer l.writeMu.Unlock()
			l.failLocked(err)
			return
		}
	}
	if err := logfile.WriteHead(l.options.Dir, head, logfile.NewSigner(l.options.Key)); err != nil {
		l.options.Logger.Debug("saving the audit log's head", "error", err) // an older head is still true
		return
	}
	l.savedHead = head
}

// saveTools keeps the last list when there is none: that is a gateway whose backends are away.
func (l *Log) saveTools() {
	if tools := l.tools.Swap(nil); tools != nil && len(*tools) > 0 && logfile.WriteTools(l.options.Dir, *tools) != nil {
		l.tools.CompareAndSwap(nil, tools)
	}
}

func (l *Log) warnOfDisk() bool {
	free, total := diskSpace(l.options.Dir)
	low := free < total/100*diskWarningShare
	if low {
		l.options.Logger.Warn("the audit log's disk is nearly full; calls are refused once it is", "dir", l.options.Dir, "free_mib", free>>20)
	}
	return low
}

// Expire deletes the files whose records are all older than [Options.Retain] and numbered
// no higher than taken. Each deletion is recorded, so that it can be told from tampering.
func (l *Log) Expire(taken uint64) error {
	if l.options.Retain == 0 {
		return nil
	}
	files, err := logfile.List(l.options.Dir)
	if err != nil {
		return err
	}
	for ; len(files) > 1 && time.Since(files[1].Begun) > l.options.Retain && files[1].FirstSeq-1 <= taken; files = files[1:] {
		end, _, _, err := readEnd(files[0])
		if err != nil || errors.Is(l.Err(), ErrClosed) {
			return err
		}
		// On a full disk the record waits for the room that this makes.
		l.Conclude(&Record{Event: LogRetention, Detail: map[string]string{
			"file":      filepath.Base(files[0].Path),
			"first_seq": strconv.FormatUint(files[0].FirstSeq, 10),
			"last_seq":  strconv.FormatUint(end.head.Seq, 10),
			"last_hash": string(end.head.Hash[:]),
		}})
		if err := os.Remove(files[0].Path); err != nil {
			return err
		}
	}
	return nil
}
