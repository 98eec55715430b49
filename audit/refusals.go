package audit

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	refusalsPerSecond = 10
	maxRefused        = 4096    // callers that are counted apart
	maxTallied        = 16      // different values that a count names
	refusalBacklog    = 8 << 20 // bytes waiting for the disk, past which refusals are only counted
)

// Refuse records a request that the gateway turned down. One caller's refusals past ten a second
// are counted together in one refusal.count record a second. caller is any key that names it.
func (l *Log) Refuse(caller string, r *Record) {
	if l.refusals.admit(caller, r, l.backlog.size.Load() < refusalBacklog) {
		l.Conclude(r)
	}
}

// AuthFailure records a failed authentication. All of them together make at most one record
// a second. source is an IP address, and reason must hold no credential.
func (l *Log) AuthFailure(source, reason string) {
	if r := l.refusals.failAuth(source, reason, l.Err() == nil); r != nil {
		l.Conclude(r)
	}
}

// writeCounts writes the counts whose second is over, or all of them.
func (l *Log) writeCounts(all bool) {
	for _, r := range l.refusals.collect(all) {
		l.Conclude(r)
	}
}

type refusals struct {
	mu      sync.Mutex
	callers map[string]*refused

	authWritten      time.Time
	sources, reasons tally
}

// refused is one caller's current second.
type refused struct {
	began            time.Time
	recorded         int
	who              Record
	outcomes, target tally
}

// admit reports whether a refusal gets a record of its own, and counts it if not.
func (s *refusals) admit(caller string, r *Record, room bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.callers[caller]
	if c == nil {
		c = s.track(caller, r)
	}
	if c.outcomes == nil && time.Since(c.began) >= time.Second {
		c.began, c.recorded = time.Now(), 0
	}
	if room && c.recorded < refusalsPerSecond {
		c.recorded++
		return true
	}
	c.outcomes.add(r.Outcome)
	c.target.add(r.Server + "/" + cmp.Or(r.Tool, r.Prompt))
	return false
}

func (s *refusals) track(caller string, r *Record) *refused {
	if len(s.callers) >= maxRefused {
		caller, r = "", &Record{} // the rest share one nameless count
		if c := s.callers[caller]; c != nil {
			return c
		}
	}
	if s.callers == nil {
		s.callers = map[string]*refused{}
	}
	c := &refused{began: time.Now(), who: Record{
		Event: RefusalCount, Issuer: own(r.Issuer), Tenant: own(r.Tenant), Subject: own(r.Subject), Agent: own(r.Agent), Source: own(r.Source),
	}}
	s.callers[strings.Clone(caller)] = c
	return c
}

func (s *refusals) failAuth(source, reason string, writable bool) *Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sources.add(source)
	s.reasons.add(reason)
	if !writable || time.Since(s.authWritten) < time.Second {
		return nil
	}
	return s.takeAuthLocked()
}

func (s *refusals) takeAuthLocked() *Record {
	r := &Record{Event: AuthFailure, Outcome: "unauthenticated", Count: s.sources.total(), Source: s.sources.only(), Error: s.reasons.String()}
	if reason := s.reasons.only(); reason != "" {
		r.Error = reason
	}
	if len(s.sources) > 1 {
		r.Detail = map[string]string{"sources": s.sources.String()}
	}
	s.sources, s.reasons, s.authWritten = nil, nil, time.Now()
	return r
}

func (s *refusals) collect(all bool) (due []*Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sources != nil && (all || time.Since(s.authWritten) >= time.Second) {
		due = append(due, s.takeAuthLocked())
	}
	for caller, c := range s.callers {
		if !all && time.Since(c.began) < time.Second {
			continue
		}
		delete(s.callers, caller)
		if c.outcomes != nil {
			c.who.Count, c.who.Outcome = c.outcomes.total(), c.outcomes.only()
			c.who.Detail = map[string]string{"outcomes": c.outcomes.String(), "targets": c.target.String()}
			due = append(due, &c.who)
		}
	}
	return due
}

// own returns a bounded copy, which keeps no request alive.
func own(s string) string {
	if len(s) > maxName {
		return cut(s, maxName)
	}
	return strings.Clone(s)
}

// A tally counts the first few values by name, and the rest as "others".
type tally map[string]int

func (t *tally) add(value string) {
	if *t == nil {
		*t = tally{}
	}
	value = own(value)
	if (*t)[value] == 0 && len(*t) >= maxTallied {
		value = "others"
	}
	(*t)[value]++
}

func (t tally) total() (n int) {
	for _, count := range t {
		n += count
	}
	return n
}

// only returns the value, if there is just one.
func (t tally) only() string {
	if len(t) == 1 {
		for value := range t {
			return value
		}
	}
	return ""
}

// String lists the values, commonest first.
func (t tally) String() string {
	values := slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b]-t[a], cmp.Compare(a, b)) })
	for i, value := range values {
		values[i] += " (" + strconv.Itoa(t[value]) + ")"
	}
	return strings.Join(values, ", ")
}
