package nacos

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

// A contender is a version that could be the default.
type contender struct {
	version string
	weight  float64 // of its healthy instances
	// volunteered is set if one of those registered itself. An operator's draft has a fixed address instead.
	volunteered bool
}

// chooseDefault picks the version for callers who are not pinned. The contenders are ordered from oldest to newest,
// and there is at least one. Published is nil if no version is, and current is nil if none has been chosen before.
//
// The aim is the published version or, while that has no instance, the newest that volunteered.
// It takes over once it has half the weight of the version that it replaces.
func chooseDefault(contenders []contender, published, current *string) string {
	find := func(version *string) int {
		return slices.IndexFunc(contenders, func(c contender) bool { return version != nil && c.version == *version })
	}
	running := func(i int) bool { return i >= 0 && contenders[i].weight > 0 }

	aim, incumbent := find(published), find(current)
	if !running(aim) {
		aim = newestVolunteer(contenders)
	}
	if aim < 0 {
		// Nothing may take over. Staying put keeps the same tools listed while a server restarts.
		for _, i := range []int{incumbent, find(published)} {
			if i >= 0 {
				return contenders[i].version
			}
		}
		return contenders[len(contenders)-1].version
	}
	if !running(incumbent) {
		incumbent = heaviestVolunteer(contenders[:aim])
	}
	if running(incumbent) && 2*contenders[aim].weight < contenders[incumbent].weight {
		return contenders[incumbent].version
	}
	return contenders[aim].version
}

// chooseStandby picks the version that would follow the default if that had no instance.
func chooseStandby(contenders []contender, published *string, current string) string {
	rest := slices.Clone(contenders)
	rest[slices.IndexFunc(rest, func(c contender) bool { return c.version == current })] = contender{version: current}
	return chooseDefault(rest, published, &current)
}

func newestVolunteer(contenders []contender) int {
	for i, c := range slices.Backward(contenders) {
		if c.volunteered {
			return i
		}
	}
	return -1
}

func heaviestVolunteer(contenders []contender) int {
	best := -1
	for i, c := range contenders {
		if c.volunteered && (best < 0 || c.weight >= contenders[best].weight) {
			best = i
		}
	}
	return best
}

// compareVersions orders semantic versions, with or without a "v". Any other comes before them, in text order.
func compareVersions(a, b string) int {
	semantic := func(version string) string { return "v" + strings.TrimLeft(version, "vV") }
	return cmp.Or(semver.Compare(semantic(a), semantic(b)), cmp.Compare(a, b))
}
