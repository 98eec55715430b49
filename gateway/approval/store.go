package approval

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/policy"
	"github.com/mcpgateway/mcp-gateway/policy/jsonvalue"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

const (
	maxArgsInMemory = 4 << 10
	maxReason       = 1000
)

// A usage is a number of approvals and the size of their arguments.
type usage struct{ count, bytes int }

var (
	callerBound = usage{20, 32 << 20}
	tenantBound = usage{1000, 128 << 20}
	totalBound  = usage{10_000, 1 << 30}
)

// A callKey is what makes two calls the same.
type callKey struct {
	caller policy.CallerID
	item   policy.Item
	args   [sha256.Size]byte
}

func keyOf(caller policy.CallerID, item policy.Item, args rawjson.Value) callKey {
	item.Hints = 0
	return callKey{caller, item, jsonvalue.Digest(args)}
}

type record struct {
	Approval
	key  callKey
	told bool // the webhook has had it
}

// A Store keeps approvals on disk. It is safe for concurrent use.
type Store struct {
	options Options
	dir     folder
	log     *slog.Logger
	wake    chan struct{}
	stop    context.CancelFunc
	done    sync.WaitGroup

	mu     sync.Mutex
	byID   map[string]*record
	byCall map[callKey]*record
}

// Open reads the saved approvals. The store must be closed.
func Open(o Options) (*Store, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	if o.StateDir == "" {
		return nil, errors.New("approvals need a state directory")
	}
	o.TTL, o.MaxPerCaller = cmp.Or(o.TTL, time.Hour), cmp.Or(o.MaxPerCaller, callerBound.count)
	s := &Store{
		options: o, dir: folder(filepath.Join(o.StateDir, "approvals")),
		log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), wake: make(chan struct{}, 1),
		byID: map[string]*record{}, byCall: map[callKey]*record{},
	}
	if err := s.load(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.done.Go(func() { s.sweep(ctx) })
	if o.Webhook != nil {
		s.done.Go(func() { s.tell(ctx) })
	}
	return s, nil
}

// Close stops the background work. What the webhook has not had yet, it gets after the next Open.
func (s *Store) Close() error {
	s.stop()
	s.done.Wait()
	return nil
}

func (s *Store) load() error {
	ids, err := s.dir.list()
	for _, id := range ids {
		r, err := s.dir.read(id)
		if err != nil {
			// Passing one over is safe: the call needs a new approval.
			s.log.Warn("ignoring a saved approval; delete the file if it is not wanted", "error", err)
			continue
		}
		r.key = keyOf(r.CallerID, r.Item(), r.Args)
		s.addLocked(r)
	}
	return err
}

func (s *Store) addLocked(r *record) {
	if r.ArgsBytes > maxArgsInMemory {
		r.Args = rawjson.Value{}
	} else {
		r.Args = r.Args.Clone()
	}
	s.byID[r.ID], s.byCall[r.key] = r, r
}

func (s *Store) forgetLocked(r *record) {
	if delete(s.byID, r.ID); s.byCall[r.key] == r {
		delete(s.byCall, r.key)
	}
}

func (r *record) isLive() bool { return r != nil && time.Now().Before(r.Expires) }

// Ask is the pipeline's one question about a call that a rule sends for approval. The answer is:
//
//   - [Approved]: run the call. The approval is now used up, on disk too.
//   - [Pending]: refuse it and give the ID. The same call gets the same ID.
//   - [Denied]: refuse it. The same call is denied until the decision expires.
//
// After an error, which is [ErrFull] or the disk's, the call must not run.
func (s *Store) Ask(c Call) (Approval, error) {
	if !c.Args.IsSet() {
		c.Args = rawjson.Object()
	}
	key := keyOf(c.Caller.CallerID, c.Item, c.Args)
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.byCall[key]
	if !r.isLive() {
		return s.createLocked(key, c)
	}
	if r.State != Approved {
		return r.Approval, nil
	}
	switch err := s.dir.consume(r.ID); {
	case errors.Is(err, fs.ErrNotExist): // whoever removed the file has used it, or withdrawn it
		s.forgetLocked(r)
		return s.createLocked(key, c)
	case err != nil:
		return Approval{}, fmt.Errorf("using approval %s: %w", r.ID, err)
	}
	s.forgetLocked(r)
	return r.Approval, nil
}

func (s *Store) createLocked(key callKey, c Call) (Approval, error) {
	if err := s.checkRoomLocked(key.caller, c.Args.Size()); err != nil {
		return Approval{}, err
	}
	now := time.Now().UTC()
	r := &record{key: key, Approval: Approval{
		ID: strings.ToLower(rand.Text()[:16]), State: Pending, CallerID: key.caller, Agent: c.Caller.Agent,
		Server: c.Item.Server, Tool: c.Item.Name, Kind: c.Item.Kind, Hints: c.Item.Hints,
		Args: c.Args, ArgsBytes: c.Args.Size(), Rule: c.Rule, RequestID: c.RequestID,
		Created: now, Expires: now.Add(s.options.TTL),
	}}
	if err := s.dir.write(r); err != nil {
		return Approval{}, err
	}
	s.addLocked(r)
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return r.Approval, nil
}

// checkRoomLocked also drops what has expired.
func (s *Store) checkRoomLocked(caller policy.CallerID, size int) error {
	s.expireLocked()
	var own, tenant, total usage
	for _, r := range s.byID {
		total.add(r)
		if r.Tenant == caller.Tenant {
			tenant.add(r)
		}
		if r.CallerID == caller {
			own.add(r)
		}
	}
	return cmp.Or(
		own.check(size, usage{s.options.MaxPerCaller, callerBound.bytes}, "one caller"),
		tenant.check(size, tenantBound, "one tenant"),
		total.check(size, totalBound, "the gateway"))
}

func (u *usage) add(r *record) { u.count, u.bytes = u.count+1, u.bytes+r.ArgsBytes }

func (u *usage) check(size int, bound usage, whose string) error {
	if u.count < bound.count && u.bytes+size <= bound.bytes {
		return nil
	}
	return fmt.Errorf("%w: the limit for %s is %d, with %d MiB of arguments", ErrFull, whose, bound.count, bound.bytes>>20)
}

func (s *Store) expireLocked() {
	now := time.Now()
	for _, r := range s.byID {
		if now.Before(r.Expires) {
			continue
		}
		if err := s.dir.remove(r.ID); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.log.Warn("cannot delete an expired approval", "error", err)
		}
		s.forgetLocked(r)
	}
}

// sweep keeps expired arguments from lying on the disk of an idle gateway.
func (s *Store) sweep(ctx context.Context) {
	ticks := time.NewTicker(time.Minute)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			s.mu.Lock()
			s.expireLocked()
			s.mu.Unlock()
		}
	}
}

// List returns every tenant's open approvals, oldest first. Who may see which is the caller's check.
func (s *Store) List() []Approval {
	return s.list(func(*record) bool { return true })
}

func (s *Store) list(wanted func(*record) bool) []Approval {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []Approval{}
	for _, r := range s.byID {
		if r.isLive() && wanted(r) {
			list = append(list, r.Approval)
		}
	}
	slices.SortFunc(list, func(a, b Approval) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return list
}

// Get returns one approval with its arguments, or [ErrNotFound].
func (s *Store) Get(id string) (Approval, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.readLocked(id)
	if err != nil {
		return Approval{}, err
	}
	return r.Approval, nil
}

// readLocked returns a copy of a record from its file, which has the arguments whatever their size.
func (s *Store) readLocked(id string) (*record, error) {
	kept := s.byID[id]
	if !kept.isLive() {
		return nil, ErrNotFound
	}
	r, err := s.dir.read(id)
	if errors.Is(err, fs.ErrNotExist) {
		s.forgetLocked(kept)
		return nil, ErrNotFound
	} else if err != nil {
		return nil, err
	}
	r.key = kept.key
	return r, nil
}

func (s *Store) update(id string, change func(*record) error) (Approval, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.readLocked(id)
	if err == nil {
		err = change(r)
	}
	if err == nil {
		err = s.dir.write(r)
	}
	if err != nil {
		return Approval{}, err
	}
	s.addLocked(r)
	return r.Approval, nil
}

// Approve lets a pending call run once. Whether by has the right to is the caller's check;
// that by is not the one who asked is checked here.
func (s *Store) Approve(id string, by policy.CallerID, reason string) (Approval, error) {
	return s.decide(id, Approved, by, reason)
}

// Deny refuses a pending call, or takes back an approval that has not been used.
func (s *Store) Deny(id string, by policy.CallerID, reason string) (Approval, error) {
	return s.decide(id, Denied, by, reason)
}

func (s *Store) decide(id string, to State, by policy.CallerID, reason string) (Approval, error) {
	return s.update(id, func(r *record) error {
		switch {
		case r.mayBeFrom(by):
			return ErrOwnCall
		case r.State == Denied || r.State == to:
			return ErrDecided
		}
		r.State, r.DecidedBy, r.Decided = to, by, time.Now().UTC()
		r.Reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
		r.Expires = r.Decided.Add(s.options.TTL)
		return nil
	})
}

// mayBeFrom looks at names alone, since one person can hold a token and an API key, or belong to
// two tenants. The holder of a key that acts for others is the agent of their calls.
func (r *record) mayBeFrom(who policy.CallerID) bool {
	return strings.EqualFold(r.Subject, who.Subject) || strings.EqualFold(r.Agent, who.Subject)
}
