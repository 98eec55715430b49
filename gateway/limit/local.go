package limit

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/policy"
)

// bounds limit how many counts are kept. A spent count is never dropped to make room: a new
// caller is refused instead, and a new call goes unwatched for repeats.
type bounds struct {
	table   int // for one limit and tenant
	total   int
	reserve int // what each table may hold whatever the others do
}

var defaultBounds = bounds{table: 100_000, total: 300_000, reserve: 100}

const sweepEvery = time.Minute

// A table has the counts of one limit and tenant, so that a flood of keys hurts only its own.
type table struct {
	meter  policy.Meter
	counts map[Key]*count
}

type tableID struct{ limit, tenant string }

type localStore struct {
	bounds bounds
	file   string // of the quotas, or ""
	log    *slog.Logger
	warn   rate.Sometimes
	stop   context.CancelFunc
	done   sync.WaitGroup

	mu      sync.Mutex
	tables  map[tableID]*table
	size    int
	unsaved bool
}

// NewLocalStore returns the [Store] that a [Limiter] has by default: counts in memory, and quotas
// saved in stateDir about once a second and on Close. Both arguments are optional.
func NewLocalStore(stateDir string, log *slog.Logger) (Store, error) {
	s := &localStore{
		bounds: defaultBounds, tables: map[tableID]*table{},
		log: cmp.Or(log, slog.New(slog.DiscardHandler)), warn: rate.Sometimes{Interval: time.Minute},
	}
	if stateDir != "" {
		s.file = filepath.Join(stateDir, "quotas.json")
		if err := s.load(); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.done.Go(func() { s.maintain(ctx) })
	return s, nil
}

func (s *localStore) Take(claims []Claim, now time.Time) *Refusal {
	refusal := s.take(claims, now)
	if refusal != nil && refusal.Full {
		s.warn.Do(func() {
			s.log.Warn("a limit is counting as many callers as it can, and refuses new ones", "line", refusal.Limit.Line)
		})
	}
	return refusal
}

func (s *localStore) take(claims []Claim, now time.Time) (longest *Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make([]*count, 0, 8)
	for _, claim := range claims {
		t := s.table(tableID{claim.Limit.ID, claim.Tenant}, claim.Limit.Meter)
		c := t.counts[claim.Key]
		var wait time.Duration
		if c != nil {
			c.advance(t.meter, now)
			wait = c.wait(claim.Limit)
		} else if !s.makeRoom(t, now) && t.meter != policy.Repeats {
			wait = sweepEvery
		}
		if wait > 0 && (longest == nil || wait > longest.RetryAfter) {
			longest = &Refusal{Limit: claim.Limit, RetryAfter: wait, Full: c == nil}
		}
		counts = append(counts, c)
	}
	if longest == nil {
		for i, claim := range claims {
			s.spend(claim, counts[i], now)
		}
	}
	return longest
}

func (s *localStore) spend(claim Claim, c *count, now time.Time) {
	if c == nil {
		t := s.tables[tableID{claim.Limit.ID, claim.Tenant}]
		if t.meter == policy.Repeats && !s.hasRoom(t) {
			return
		}
		c = newCount(claim.Limit)
		c.last, t.counts[claim.Key] = now, c
		s.size++
	}
	c.spend()
	s.unsaved = s.unsaved || claim.Limit.Meter == policy.Quota
}

func (s *localStore) table(id tableID, m policy.Meter) *table {
	t := s.tables[id]
	if t == nil {
		t = &table{meter: m, counts: map[Key]*count{}}
		s.tables[id] = t
	}
	return t
}

// hasRoom lets repeats, which any one caller can multiply, have only a part of the whole.
func (s *localStore) hasRoom(t *table) bool {
	total := s.bounds.total
	if t.meter == policy.Repeats {
		total /= 2
	}
	return len(t.counts) < s.bounds.reserve || len(t.counts) < s.bounds.table && s.size < total
}

// makeRoom looks at a few counts, chosen by the map's random order, if the table is full.
func (s *localStore) makeRoom(t *table, now time.Time) bool {
	if s.hasRoom(t) {
		return true
	}
	looked := 0
	for key := range t.counts {
		if s.dropIfFresh(t, key, now); looked == 32 {
			break
		}
		looked++
	}
	return s.hasRoom(t)
}

func (s *localStore) dropIfFresh(t *table, key Key, now time.Time) {
	if t.counts[key].isFresh(t.meter, now) {
		delete(t.counts, key)
		s.size--
	}
}

func (s *localStore) Release(claims []Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, claim := range claims {
		s.tables[tableID{claim.Limit.ID, claim.Tenant}].counts[claim.Key].used--
	}
}

// visitLocked calls f for each count of the tables that pass the test. It lets go of the lock now and
// then, so that calls do not wait for it. Only the one goroutine that removes tables may use it.
func (s *localStore) visitLocked(wanted func(*table) bool, f func(tableID, *table, Key)) {
	visited := 0
	for id, t := range s.tables {
		if !wanted(t) {
			continue
		}
		for key := range t.counts {
			f(id, t, key)
			if visited++; visited%256 == 0 {
				s.mu.Unlock()
				s.mu.Lock()
			}
		}
	}
}

func (s *localStore) sweep(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.visitLocked(func(*table) bool { return true }, func(_ tableID, t *table, key Key) { s.dropIfFresh(t, key, now) })
	for id, t := range s.tables {
		if len(t.counts) == 0 {
			delete(s.tables, id)
		}
	}
}

func (s *localStore) maintain(ctx context.Context) {
	sweeps, saves := time.NewTicker(sweepEvery), time.NewTimer(time.Second)
	defer sweeps.Stop()
	defer saves.Stop()
	complain := rate.Sometimes{Interval: time.Minute}
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-sweeps.C:
			s.sweep(now)
		case start := <-saves.C:
			if err := s.save(); err != nil {
				complain.Do(func() { s.log.Error("quotas still apply, but a restart would lose them", "error", err) })
			}
			saves.Reset(max(time.Second, 20*time.Since(start))) // a large file is saved less often
		}
	}
}

func (s *localStore) Close() error {
	s.stop()
	s.done.Wait()
	return s.save()
}
