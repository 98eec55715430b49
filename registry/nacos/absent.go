package nacos

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/registry/nacos/internal/remote"
)

const (
	knockTimeout = 2 * time.Second
	knocks       = 3
)

// An absentee is an instance that Nacos has not listed since an outage, long after the others came back.
// It may have been deregistered during the outage, or be slow to register again with a Nacos that has restarted.
type absentee struct {
	server, address string
	service         remote.Key
}

// releaseHosts lets go of the held instances, except for the absentees of a service that could not do without them:
// one that has less than half of its weight back. That grace has an end too.
func (d *discovery) releaseHosts(waited time.Duration) {
	served := map[remote.Key]string{}
	for name, server := range d.servedEntries() {
		for _, key := range server.services {
			served[key] = name
		}
	}
	for key, s := range d.mirror.services {
		if s.err != nil || s.due {
			continue
		}
		s.release(func(h host) bool {
			removed := !d.restarted || h.Fixed // Nacos cannot have forgotten it
			return removed || served[key] == "" || h.Weight == 0 || d.departed[absentee{served[key], h.Address, key}]
		})
		if waited >= d.timing.linger || weightOf(s.live) >= weightOf(s.held) {
			s.release(func(host) bool { return true })
		}
		for _, h := range s.held {
			d.absentees = append(d.absentees, absentee{served[key], h.Address, key})
		}
	}
	d.departed = nil
}

func weightOf(hosts []host) (sum float64) {
	for _, h := range hosts {
		sum += h.Weight
	}
	return sum
}

// servedEntries returns the entries behind the servers of the last view, by the servers' names.
func (d *discovery) servedEntries() map[string]*entry {
	byOrigin := make(map[registry.Origin]*entry, len(d.entries))
	for _, e := range d.entries {
		byOrigin[e.origin()] = e
	}
	entries := make(map[string]*entry, len(d.servers))
	for name, server := range d.servers {
		origin := server.Origin
		origin.Bound = false
		if e := byOrigin[origin]; e != nil {
			entries[name] = e
		}
	}
	return entries
}

func (a absentee) problem() registry.Problem {
	return registry.Problem{
		Server: a.server,
		Cause:  fmt.Sprintf("%s has not registered again since Nacos came back, and is served for a while yet, as it answers and its service needs it", a.address),
		Fix:    "Restart it so that it registers, or stop it if it is meant to have left.",
	}
}

// findDeparted returns the absentees that an operator has disabled, or that have fallen silent.
func (c *Client) findDeparted(ctx context.Context, absentees []absentee) map[absentee]bool {
	var knocking sync.WaitGroup
	silent := make([]bool, len(absentees))
	for i, a := range absentees {
		knocking.Go(func() { silent[i] = c.isSilent(ctx, a.address) })
	}
	knocking.Wait()
	departed := map[absentee]bool{}
	for i, a := range absentees {
		disabled, _ := c.cluster.Disabled(ctx, a.service) // if Nacos will not say, silence decides alone
		departed[a] = silent[i] || slices.Contains(disabled, a.address)
	}
	return departed
}

// isSilent reports whether an address fails to answer several times in a row.
func (c *Client) isSilent(ctx context.Context, address string) bool {
	for range knocks {
		select {
		case <-time.After(c.options.PollInterval / knocks):
		case <-ctx.Done():
		}
		if c.answers(ctx, address) {
			return false
		}
	}
	return true
}

// accepts reports whether a discovered address takes a connection. It sends nothing.
func (o Options) accepts(ctx context.Context, address string) bool {
	guard, err := o.Guard()
	if err != nil {
		return false
	}
	dialer := net.Dialer{Timeout: knockTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		target, _ := netip.ParseAddrPort(resolved) // the guard refuses one that is not valid
		return guard.Check(target)
	}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	return err == nil && conn.Close() == nil
}
