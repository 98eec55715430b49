// Package loadbalance picks one of several instances for a call, and tracks their health.
// It knows nothing of MCP or Nacos.
package loadbalance

import (
	"slices"
	"sync"
)

// A Strategy says how a pool picks among its healthy members.
type Strategy string

// The strategies. Both share calls by weight when the members are equally busy.
const (
	LeastInFlight Strategy = "least_in_flight" // also the meaning of the zero value
	RoundRobin    Strategy = "round_robin"
)

// A Pool is a set of interchangeable members. It is safe for concurrent use, and never blocks.
type Pool[T any] struct {
	strategy Strategy

	mu      sync.Mutex
	members []*Member[T]
}

// New returns an empty pool.
func New[T any](strategy Strategy) *Pool[T] { return &Pool[T]{strategy: strategy} }

// Add puts value in the pool. It counts as ejected until [Member.Restore] is called.
func (p *Pool[T]) Add(value T, weight float64) *Member[T] {
	m := &Member[T]{Value: value, pool: p, weight: weight, ejected: true}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = append(p.members, m)
	return m
}

// Remove stops m from being picked. Its calls in flight go on.
func (p *Pool[T]) Remove(m *Member[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = slices.DeleteFunc(p.members, func(other *Member[T]) bool { return other == m })
}

// Pick starts a call on a member that suits it, which the caller must end with [Member.Done].
// An ejected member is picked only if no other suits, since a call that may work beats a sure failure.
// Pick returns nil if none suits. suits runs under the pool's lock.
func (p *Pool[T]) Pick(suits func(T) bool) *Member[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	var room [8]*Member[T]
	best := room[:0]
	for _, m := range p.members {
		switch {
		case !suits(m.Value):
		case len(best) == 0 || p.beats(m, best[0]):
			best = append(best[:0], m)
		case !p.beats(best[0], m):
			best = append(best, m)
		}
	}
	if len(best) == 0 {
		return nil
	}
	picked := nextInTurn(best)
	picked.inFlight++
	return picked
}

func (p *Pool[T]) beats(a, b *Member[T]) bool {
	if a.ejected != b.ejected {
		return b.ejected
	}
	return p.strategy != RoundRobin && float64(a.inFlight)*b.weight < float64(b.inFlight)*a.weight
}

// nextInTurn is smooth weighted round robin: weights 2 and 1 give a, b, a rather than a, a, b.
func nextInTurn[T any](members []*Member[T]) *Member[T] {
	next, total := members[0], 0.0
	for _, m := range members {
		m.credit += m.weight
		total += m.weight
		if m.credit > next.credit {
			next = m
		}
	}
	next.credit -= total
	return next
}

// Any reports whether some member, ejected or not, passes a test. is runs under the pool's lock.
func (p *Pool[T]) Any(is func(T) bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.members, func(m *Member[T]) bool { return is(m.Value) })
}
