package audit

import (
	"bytes"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	maxPooled    = 1 << 20   // a buffer that grew past this is not reused
	maxBacklog   = 256 << 20 // bytes of records that may wait for the disk
	backlogChunk = 64        // records tried at once, so that a failed try is cheap
)

// A batch holds the records of one write. A body is a line less its place in the chain
// and its closing brace.
type batch struct {
	text    []byte
	entries []entry
	views   [][]byte

	done      bool
	written   int   // entries that were written
	err       error // why the others were not
	collected int   // submitters that have read the result
}

type entry struct {
	end  int
	keep bool
}

func (b *batch) add(l *Log, r *Record, keep bool) int {
	b.text = l.appendBody(b.text, r)
	b.entries = append(b.entries, entry{len(b.text), keep})
	return len(b.entries) - 1
}

func (b *batch) bodies() [][]byte {
	b.views = b.views[:0]
	start := 0
	for _, e := range b.entries {
		b.views = append(b.views, b.text[start:e.end])
		start = e.end
	}
	return b.views
}

// reset empties the batch, and reports whether it is worth reusing.
func (b *batch) reset() bool {
	clear(b.views)
	*b = batch{text: b.text[:0], entries: b.entries[:0], views: b.views[:0]}
	return cap(b.text) <= maxPooled
}

// appendBody needs queueMu.
func (l *Log) appendBody(b []byte, r *Record) []byte {
	return r.appendFields(l.stamper.append(b, r.Event), l.masker)
}

// A stamper writes the fields that every record has.
type stamper struct {
	idPrefix string // random for each run, so ids differ between replicas and after a power cut
	replica  []byte
	count    uint64
	second   int64
	date     []byte // second, formatted
}

func newStamper(replica string) stamper {
	return stamper{idPrefix: `,"id":"` + newRunID() + "-", replica: appendName([]byte{'"'}, `,"replica":`, replica)}
}

func (s *stamper) append(b []byte, event string) []byte {
	now := time.Now()
	if second := now.Unix(); second != s.second {
		s.second, s.date = second, now.UTC().AppendFormat(s.date[:0], `,"time":"2006-01-02T15:04:05`)
	}
	n := int64(now.Nanosecond() / 1000)
	b = append(append(b, s.date...), '.', digit(n/1e5), digit(n/1e4), digit(n/1e3), digit(n/100), digit(n/10), digit(n))
	b = appendString(append(b, `Z","event":`...), event, maxName)
	s.count++
	b = strconv.AppendUint(append(b, s.idPrefix...), s.count, 10)
	return append(b, s.replica...)
}

// A backlog holds the bodies that could not be written and must not be lost.
type backlog struct {
	bodies [][]byte
	size   atomic.Int64
}

func (q *backlog) add(body []byte) {
	q.bodies = append(q.bodies, body)
	q.size.Add(int64(len(body)))
}

// adopt takes over what a failed batch must keep, and returns how many records had no room.
func (q *backlog) adopt(b *batch) (dropped int) {
	for i, body := range b.bodies() {
		switch {
		case i < b.written || !b.entries[i].keep:
		case q.size.Load() > maxBacklog:
			dropped++
		default:
			q.add(bytes.Clone(body))
		}
	}
	return dropped
}

func (q *backlog) writeTo(c *chain) error {
	for len(q.bodies) > 0 {
		n, err := c.append(q.bodies[:min(len(q.bodies), backlogChunk)])
		for _, body := range q.bodies[:n] {
			q.size.Add(-int64(len(body)))
		}
		clear(q.bodies[:n])
		q.bodies = q.bodies[n:]
		if err != nil {
			return err
		}
	}
	return nil
}
