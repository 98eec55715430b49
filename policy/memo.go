package policy

import "sync"

// A memo remembers answers that can be worked out again. When full it starts afresh,
// which bounds its memory and costs nothing on a hit.
type memo[K comparable, V any] struct {
	sync.RWMutex
	known map[K]*V
}

// put returns the value to use, which is another goroutine's if that came first.
func (m *memo[K, V]) put(key K, value *V, limit int) *V {
	m.Lock()
	defer m.Unlock()
	if first := m.known[key]; first != nil {
		return first
	}
	if m.known == nil || len(m.known) >= limit {
		m.known = map[K]*V{}
	}
	m.known[key] = value
	return value
}
