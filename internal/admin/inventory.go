package admin

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/policy"
)

// An inventory is every tool of one catalog, listed or withheld, in order and ready to be searched.
type inventory struct {
	catalog *catalog.Catalog
	shelves []shelf
}

// A shelf is the tools of one edition of a server.
type shelf struct {
	server  *catalog.Server
	edition catalog.Edition
	entries []*entry
}

type entry struct {
	policy.Item
	edition catalog.Edition
	// offered is zero for a tool that is not well formed.
	offered catalog.Definition
	// One of listed and withheld is set.
	listed   *catalog.Item
	withheld error

	description string
	words       string // to search, in lower case
}

func (e *entry) isPending() bool { return errors.Is(e.withheld, catalog.ErrNotAccepted) }

func (a *api) currentInventory() *inventory {
	current := a.Gateway.Backends().Catalog
	if kept := a.inventory.Load(); kept != nil && kept.catalog == current {
		return kept
	}
	fresh := &inventory{catalog: current}
	for _, server := range current.Servers() {
		for edition, listing := range server.Listings {
			fresh.shelves = append(fresh.shelves, shelf{server, edition, entriesOf(listing, edition)})
		}
	}
	slices.SortFunc(fresh.shelves, func(a, b shelf) int {
		return cmp.Or(cmp.Compare(a.server.Name, b.server.Name), cmp.Compare(a.edition.Version, b.edition.Version), cmp.Compare(a.edition.Tenant, b.edition.Tenant))
	})
	a.inventory.Store(fresh)
	return fresh
}

func entriesOf(listing *catalog.Listing, edition catalog.Edition) (entries []*entry) {
	offered := make(map[string]catalog.Definition, len(listing.Definitions))
	for _, d := range listing.Definitions {
		offered[d.Tool] = d
	}
	for _, item := range listing.Items(catalog.Tools) {
		e := &entry{Item: item.Item, edition: edition, offered: offered[item.Name], listed: item}
		e.description = item.Definition(catalog.Form{}).Get("description").Text()
		e.words = strings.ToLower(e.String() + " " + item.Public + " " + e.description)
		entries = append(entries, e)
	}
	for _, w := range listing.Withheld {
		if w.Item.Kind == policy.Tool {
			e := &entry{Item: w.Item, edition: edition, offered: offered[w.Item.Name], withheld: w.Reason}
			e.Hints, e.description = policy.HintsOf(e.offered.JSON.Get("annotations")), e.offered.JSON.Get("description").Text()
			e.words = strings.ToLower(e.String() + " " + e.description)
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries
}

// entries returns the tools that the admin may see and the parameter match names, from the shelves that are wanted.
func (r *request) entries(from *inventory, wanted func(shelf) bool) (found []*entry) {
	matches := r.query["match"]
	for _, s := range from.shelves {
		if !wanted(s) {
			continue
		}
		maySee := r.reachOf(s.server.Name, s.edition.Tenant).any(policy.RightView, policy.RightManage)
		for _, e := range s.entries {
			if (matches == nil || slices.ContainsFunc(matches, e.isNamedBy)) && maySee(e.Item) {
				found = append(found, e)
			}
		}
	}
	return found
}

func (e *entry) isNamedBy(match string) bool {
	server, tool, _ := strings.Cut(match, "/")
	return server == e.Server && (tool == "" || tool == "*" || tool == e.Name)
}
