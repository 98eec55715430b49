package auth

import (
	"sync"
	"time"
)

// maxCacheBytes holds about 30,000 tokens of 1 KiB. Past it, random entries
// are dropped, which costs their callers one more signature check.
const maxCacheBytes = 64 << 20

// cacheKey is a token, or the hash of an API key with a user that it acts for.
type cacheKey struct{ token, user string }

// size estimates an entry: the token, the claims copied from it, and the structs.
func (k cacheKey) size() int { return 2*len(k.token) + len(k.user) + 320 }

// A cache holds accepted credentials only, so a stranger cannot fill it.
type cache struct {
	mu      sync.RWMutex
	entries map[cacheKey]*Identity
	room    int
}

func newCache(bytes int) *cache { return &cache{entries: map[cacheKey]*Identity{}, room: bytes} }

func (c *cache) get(k cacheKey) *Identity {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[k]
}

// put also looks at a few entries, in the map's random order, and drops the
// expired ones. That keeps them a small share with no sweeper to start or stop.
func (c *cache) put(k cacheKey, id *Identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[k] == nil {
		c.room -= k.size()
	}
	delete(c.entries, k)
	now, looked := time.Now(), 0
	for other, held := range c.entries {
		if looked++; looked > 4 && c.room >= 0 {
			break
		}
		if c.room < 0 || !held.Expiry.IsZero() && now.After(held.Expiry) {
			delete(c.entries, other)
			c.room += other.size()
		}
	}
	c.entries[k] = id
}
