package auth

import (
	"hash/maphash"
	"sync"
	"time"
)

// maxCacheBytes holds about 30,000 tokens of 1 KiB. Past it, random entries
// are dropped, which costs their callers one more signature check.
const maxCacheBytes = 64 << 20

// A cacheKey stands for a token, or for an API key's hash with a user that it acts for.
//
// Comparing a whole token with a copy in cold memory would double the cost of a
// look-up. The tail, which is 140 bits of a JWT's signature, shows that the
// caller holds the token; the sum, under a secret seed, that the rest is unchanged.
type cacheKey struct {
	sum  uint64
	tail [24]byte
	user string
}

var seed = maphash.MakeSeed()

func keyFor(token, user string) cacheKey {
	k := cacheKey{sum: maphash.Comparable(seed, token), user: user} // String would hash 128 bytes at a time
	copy(k.tail[:], token[max(len(token)-len(k.tail), 0):])
	return k
}

// size estimates an entry: the token, the claims copied from it, and the structs.
func (id *Identity) size() int { return 2*len(id.Token) + len(id.Subject) + 320 }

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
	c.remove(k)
	c.room -= id.size()
	now, looked := time.Now(), 0
	for other, held := range c.entries {
		looked++
		if looked > 4 && c.room >= 0 {
			break
		}
		if c.room < 0 || !held.Expiry.IsZero() && now.After(held.Expiry) {
			c.remove(other)
		}
	}
	c.entries[k] = id
}

func (c *cache) remove(k cacheKey) {
	if id, ok := c.entries[k]; ok {
		delete(c.entries, k)
		c.room += id.size()
	}
}
