package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit/export/sink"
	"github.com/mcpgateway/mcp-gateway/audit/logfile"
	"github.com/mcpgateway/mcp-gateway/audit/query"
)

const backfillAttempts = 6

// A BackfillResult says what [Backfill] did.
type BackfillResult struct {
	Delivered uint64           `json:"delivered"`
	Rejected  uint64           `json:"rejected"`
	Coverage  []query.Coverage `json:"coverage"`
}

// Backfill sends the records of a query, start records included, to the named sink. It moves no
// cursor, logs each record that is rejected, and gives up on a receiver that keeps failing.
func Backfill(ctx context.Context, o Options, name string, q query.Query) (BackfillResult, error) {
	if _, ok := o.Sinks[name]; !ok {
		return BackfillResult{}, fmt.Errorf("there is no audit sink %q; the sinks are %q", name, slices.Sorted(maps.Keys(o.Sinks)))
	}
	c, err := newCourier(name, o.withDefaults())
	if err != nil {
		return BackfillResult{}, err
	}
	c.setAside = func([]byte, error) error { return nil } // it stays in the log
	flush := func() error {
		attempts := 0
		return c.deliver(ctx, func(err error, pause time.Duration) bool {
			attempts++
			return attempts < backfillAttempts && !errors.Is(err, sink.ErrDenied) && sleep(ctx, pause)
		})
	}
	q.Starts = true
	coverage, err := q.Run(ctx, func(e *logfile.Entry) error {
		if err := c.add(e.Line, e); err != nil || !c.full() {
			return err
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return BackfillResult{c.delivered.Load(), c.rejected.Load(), coverage}, err
}
