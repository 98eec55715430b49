// Package policy compiles policies.yaml and decides who may use which tool.
//
// A decision has three steps, each at the pace at which its input changes: [Policy.Access] for a
// caller, [Access.Decide] for an item, and [Decision.Judge] for one call's arguments. Listing,
// searching and calling all use the same steps. Nothing here does I/O, and every method is safe
// for concurrent use.
package policy

import (
	"fmt"
	"iter"
	"maps"
	"slices"
)

// A Policy is one compiled policies.yaml. It never changes.
type Policy struct {
	file     string
	version  string
	tests    int
	warnings []Warning

	patterns  []*pattern // each one that the file writes
	groups    map[string]entries
	roles     []*role // by name
	roleIndex map[string]int
	tenants   map[string]*tenant
	limits    []selected[*Limit]
	rules     []selected[*Rule]
	blocks    []selected[*Decision]
	admins    []selected[adminGrant]

	// All that the file names. Callers who differ in nothing else share an Access.
	subjects, agents nameSet
	tokens           tokenSet

	classes   memo[string, Access]
	decisions memo[decisionKey, Decision]
}

type role struct {
	name        string
	allow, deny entries
}

type tenant struct {
	name      string
	index     int
	adminOnly bool // named by admins alone, so it has no use of the MCP endpoint
	servers   *nameSet
	outside   *Decision // for a server that is not among them
	defaults  []int     // indexes of roles
	claimable *nameSet
	versions  map[string]string
}

// A Warning is about a line that loads but may not do what its author meant.
type Warning struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

func (w Warning) String() string { return fmt.Sprintf("%s:%d: %s", w.File, w.Line, w.Message) }

// Version is a short hash of the file's text.
func (p *Policy) Version() string { return p.version }

// Tests returns how many expectations the file's own tests checked.
func (p *Policy) Tests() int { return p.tests }

// Warnings returns what is doubtful about the file taken alone. See also [Policy.Unmatched].
func (p *Policy) Warnings() []Warning { return p.warnings }

// Tenants returns the tenants' names, sorted.
func (p *Policy) Tenants() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.tenants)), func(name string) bool { return !p.HasTenant(name) })
}

// HasTenant reports whether the tenant may use the gateway.
func (p *Policy) HasTenant(name string) bool {
	t := p.tenants[name]
	return t != nil && !t.adminOnly
}

// ListsRoles reports whether the tenant names the roles that its tokens may claim,
// as one that has an issuer of its own must.
func (p *Policy) ListsRoles(tenant string) bool {
	t := p.tenants[tenant]
	return t != nil && t.claimable != nil
}

// HasGroup reports whether the group is defined.
func (p *Policy) HasGroup(name string) bool {
	_, ok := p.groups[name]
	return ok
}

// InGroup reports whether the group has the item, whoever may use it.
func (p *Policy) InGroup(name string, item Item) bool {
	return p.groups[name].find(newTarget(item), grants) != nil
}

// Unmatched reports the patterns for tools that match none of the items, since a misspelt deny
// protects nothing. Patterns for prompts and resources are left out: a server need not list those.
func (p *Policy) Unmatched(items iter.Seq[Item]) []Warning {
	byServer := map[string][]*target{}
	for item := range items {
		byServer[item.Server] = append(byServer[item.Server], &target{Item: item})
	}
	var warnings []Warning
	matched := map[string]bool{}
	for _, pat := range p.patterns {
		if _, tried := matched[pat.text]; !tried {
			matched[pat.text] = pat.kind != Tool || matchesAny(pat, byServer)
		}
		if !matched[pat.text] {
			warnings = append(warnings, Warning{p.file, pat.line, fmt.Sprintf("%q matches no known tool; check the spelling against the backend's own names", pat.text)})
		}
	}
	return warnings
}

func matchesAny(p *pattern, byServer map[string][]*target) bool {
	for server, targets := range byServer {
		if p.server.matches(server) && slices.ContainsFunc(targets, func(t *target) bool { return p.matches(t, grants) }) {
			return true
		}
	}
	return false
}

// TenantsThatReach returns the tenants whose ceiling includes the server, sorted.
func (p *Policy) TenantsThatReach(server string) []string {
	return slices.DeleteFunc(p.Tenants(), func(tenant string) bool { return !p.tenants[tenant].servers.has(server) })
}

// TenantsThatSee returns the tenants in which some choice of roles is allowed the item, sorted.
func (p *Policy) TenantsThatSee(item Item) []string {
	t := newTarget(item)
	candidates := []string{""} // the default roles alone
	for _, r := range p.roles {
		if r.allow.find(t, grants) != nil {
			candidates = append(candidates, r.name)
		}
	}
	return slices.DeleteFunc(p.Tenants(), func(tenant string) bool {
		return !p.tenants[tenant].servers.has(item.Server) || !slices.ContainsFunc(candidates, func(role string) bool {
			a, err := p.Access(&Caller{CallerID: CallerID{Tenant: tenant}, Roles: []string{role}})
			return err == nil && a.decide(t).Allowed
		})
	})
}
