package nacos

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/registry/nacos/internal/remote"
)

type timing struct {
	firstView   time.Duration // the longest wait for Nacos at the start
	coalesce    time.Duration // the pause after each view, in which changes gather
	save        time.Duration // the least time between two writes of the saved view
	halfWritten time.Duration // how long a missing document is taken to be on its way
	hold        time.Duration // how long instances get to come back to a Nacos that has, before they must answer
	linger      time.Duration
}

var defaultTiming = timing{
	firstView: 3 * time.Second, coalesce: 50 * time.Millisecond, save: 2 * time.Second,
	halfWritten: 3 * time.Second, hold: time.Minute, linger: registry.Linger,
}

// discovery turns surveys and changes into views. It belongs to one goroutine.
type discovery struct {
	timing  timing
	scope   *scope
	mirror  *mirror
	entries map[entryID]*entry

	last       survey    // its connection is nil during an outage
	outage     error     // why there is no connection
	heldSince  time.Time // when the connection came back after an outage, while anything is held
	empty      bool      // Nacos is back from what may be a restart, but no instance is
	absentees  []absentee
	departed   map[absentee]bool
	epoch      string
	restarted  bool // Nacos may have, in the last outage
	staleSince time.Time
	servers    map[string]*registry.Server // of the last view
}

func newDiscovery(scope *scope, timing timing) *discovery {
	return &discovery{timing: timing, scope: scope, mirror: newMirror(), entries: map[entryID]*entry{}}
}

func (d *discovery) lose(err error) {
	d.last, d.outage = survey{}, err
}

func (d *discovery) take(s survey, now time.Time) {
	if s.conn != d.last.conn {
		d.mirror.restart()
		if d.outage != nil {
			d.mirror.hold()
			d.restarted = s.epoch == "" || s.epoch != d.epoch || d.restarted && !d.heldSince.IsZero()
			d.heldSince, d.departed = now, nil
		}
	}
	d.epoch = cmp.Or(s.epoch, d.epoch)
	d.last, d.outage = s, nil
	d.mirror.recheck(now)
	listed := s.entries()
	for id := range listed {
		if d.entries[id] == nil && d.scope.follows(id) {
			d.entries[id] = &entry{id: id}
		}
	}
	for id, e := range d.entries {
		e.listed = listed[id]
		if e.timed {
			d.resolve(e, now)
		}
	}
}

func (d *discovery) rescope(scope *scope, now time.Time) {
	d.scope = scope
	for _, e := range d.entries {
		if scope.follows(e.id) {
			d.resolve(e, now)
		} else {
			d.remove(e)
		}
	}
}

func (d *discovery) resolve(e *entry, now time.Time) {
	(&resolver{entry: e, mirror: d.mirror, scope: d.scope, timing: d.timing, now: now}).resolve()
}

func (d *discovery) remove(e *entry) {
	e.depend(nil)
	delete(d.entries, e.id)
}

// catchUp reads all that is due, and whatever that leads to. Only the entries that it touches are worked out again.
func (d *discovery) catchUp(now time.Time) {
	conn := d.last.conn
	d.absentees = nil
	d.resolveOutdated(now)
	for conn != nil && (d.mirror.fetch(conn, now) || conn.Err() == nil && d.mirror.listen(conn)) {
		d.resolveOutdated(now)
	}
	if conn != nil && conn.Err() == nil && !d.heldSince.IsZero() {
		d.release(now)
		d.resolveOutdated(now)
	}
	for _, e := range d.entries {
		if e.gone && !e.listed {
			d.remove(e)
		}
	}
	d.mirror.prune(conn)
}

func (d *discovery) resolveOutdated(now time.Time) {
	for _, e := range d.entries {
		if e.outdated() {
			d.resolve(e, now)
		}
	}
}

// release lets go of what has not come back since an outage, once its absence means something.
func (d *discovery) release(now time.Time) {
	hasDocuments, hasHosts, holding := d.mirror.census()
	waited := now.Sub(d.heldSince)
	d.empty = d.restarted && holding && !hasHosts && waited < d.timing.linger
	over := !d.empty && waited >= d.timing.hold
	if over || hasDocuments {
		d.mirror.releaseDocuments()
	}
	if over {
		d.releaseHosts(waited)
	}
	if !holding {
		d.heldSince = time.Time{}
	}
}

func (d *discovery) view(now time.Time) registry.View {
	problems, stale := d.sourceProblems()
	servers, entryProblems := d.scope.assign(d.entries, len(problems) == 0 && d.last.scope == d.scope)
	for _, a := range d.absentees {
		problems = append(problems, a.problem())
	}
	before := d.servers
	d.servers = make(map[string]*registry.Server, len(servers))
	for i, server := range servers {
		if old := before[server.Name]; old == server || reflect.DeepEqual(old, server) {
			servers[i] = old
		}
		d.servers[server.Name] = servers[i]
	}
	if !stale {
		d.staleSince = time.Time{}
	} else if d.staleSince.IsZero() {
		d.staleSince = now
	}
	return registry.View{Servers: servers, Problems: tidy(append(problems, entryProblems...)), StaleSince: d.staleSince}
}

func (d *discovery) sourceProblems() (problems []registry.Problem, stale bool) {
	switch {
	case d.outage != nil:
		return []registry.Problem{trouble("connect to Nacos", "", d.outage)}, true
	case d.last.conn == nil || d.last.conn.Err() != nil:
		return nil, true // why is not known yet
	}
	problems, stale = d.last.problems()
	for namespace, err := range d.mirror.deaf {
		problems = append(problems, trouble(fmt.Sprintf("listen to the configs of namespace %q", namespace), namespace, err))
	}
	return problems, stale || d.empty
}

// tidy sorts problems and drops repeats.
func tidy(problems []registry.Problem) []registry.Problem {
	slices.SortFunc(problems, func(a, b registry.Problem) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Fix, b.Fix))
	})
	return slices.Compact(problems)
}

// notice has a pushed document or service read again.
func (d *discovery) notice(key remote.Key) {
	if document := d.mirror.documents[key]; document != nil {
		document.due = true
	}
	if key.Namespace != "" {
		return
	}
	for _, key.Namespace = range d.scope.allNamespaces {
		if service := d.mirror.services[key]; service != nil {
			service.due = true
		}
	}
}
