package limit

import (
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/policy"
)

const (
	day = 24 * time.Hour
	// busyWait is a guess, for when nobody knows how long the wait is.
	busyWait = time.Second
)

// A count is what has been spent under one key.
type count struct {
	bucket *rate.Limiter // for rates and repeats
	used   int           // for quotas and calls in flight
	// last is the latest time seen. Calls arrive a little out of order, and a bucket
	// that is taken back in time earns the same tokens twice.
	last time.Time
}

func newCount(l *policy.Limit) *count {
	if l.Meter == policy.Rate || l.Meter == policy.Repeats {
		return &count{bucket: rate.NewLimiter(rate.Limit(float64(l.Count)/l.Period.Seconds()), l.Burst)}
	}
	return new(count)
}

func midnightAfter(t time.Time) time.Time { return t.Truncate(day).Add(day) }

func (c *count) advance(m policy.Meter, now time.Time) {
	if !now.After(c.last) {
		return
	}
	if m == policy.Quota && !now.Before(midnightAfter(c.last)) {
		c.used = 0
	}
	c.last = now
}

// wait returns how long until one more call fits, or zero if it does now.
func (c *count) wait(l *policy.Limit) time.Duration {
	switch {
	case c.bucket != nil:
		missing := max(1-c.bucket.TokensAt(c.last), 0)
		return time.Duration(math.Round(missing / float64(c.bucket.Limit()) * float64(time.Second)))
	case c.used < l.Count:
		return 0
	case l.Meter == policy.Quota:
		return midnightAfter(c.last).Sub(c.last)
	}
	return busyWait
}

func (c *count) spend() {
	if c.bucket != nil {
		c.bucket.ReserveN(c.last, 1)
	} else {
		c.used++
	}
}

// isFresh reports whether the count is as a new one would be, so that forgetting it changes nothing.
func (c *count) isFresh(m policy.Meter, now time.Time) bool {
	if c.advance(m, now); c.bucket != nil {
		return c.bucket.TokensAt(c.last) >= float64(c.bucket.Burst())
	}
	return c.used == 0
}
