package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpgateway/mcp-gateway/policy"
)

// BenchmarkParse loads a file in which each tenant comes with a rule and a test.
func BenchmarkParse(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		var tenants, rules, tests strings.Builder
		for i := range n {
			fmt.Fprintf(&tenants, "  t%d:\n    servers: [s0, s%d]\n    default_roles: [user]\n", i, i%500)
			fmt.Fprintf(&rules, "  - {name: r%d, tenants: [t%[1]d], match: [s%d/query_2], when: \"args.limit > %[1]d\", effect: deny}\n", i, i%500)
			fmt.Fprintf(&tests, "  - {as: {tenant: t%d}, allow: [s0/query_1], deny: [s0/query_9]}\n", i)
		}
		text := fmt.Appendf(nil, "roles:\n  user: {allow: ['*/query_*'], deny: ['*/query_9']}\ntenants:\n%srules:\n%stests:\n%s", &tenants, &rules, &tests)
		b.Run(fmt.Sprint(n, " tenants"), func(b *testing.B) {
			for b.Loop() {
				_, err := policy.Parse("policies.yaml", text)
				require.NoError(b, err)
			}
		})
	}
}

func TestRulesKeepTheirOrderHoweverTheyNameTenants(t *testing.T) {
	choices := []string{"", "tenants: [a], ", "tenants: ['a*'], ", "tenants: [b, a, a], ", "tenants: [a, '*'], "}
	for first := range choices {
		text := []byte("roles: {r: {allow: ['*/*']}}\ntenants: {a: {servers: [s], default_roles: [r]}, b: {servers: []}}\nrules:\n- {tenants: [b], effect: deny}\n")
		for i := range choices {
			text = fmt.Appendf(text, "- {%sname: r%d, effect: approve}\n", choices[(first+i)%len(choices)], i)
		}
		p, err := policy.Parse("policies.yaml", text)
		require.NoError(t, err)
		access, err := p.Access(&policy.Caller{CallerID: policy.CallerID{Tenant: "a"}})
		require.NoError(t, err)
		var names []string
		for _, rule := range access.Decide(policy.Item{Server: "s", Name: "t"}).Rules {
			names = append(names, rule.Name)
		}
		assert.Equal(t, []string{"r0", "r1", "r2", "r3", "r4"}, names)
	}
}

func TestTenantsAreListedByGrantAndByServer(t *testing.T) {
	p, err := policy.Parse("policies.yaml", []byte(`
tenants: {eu-1: {servers: [crm]}, eu-2: {servers: ["c*", crm]}, uk: {servers: [hr]}, us: {servers: [hr, crm]}}
admins:
  - {tenants: [us, staff], subjects: [own, both], rights: [view]}
  - {tenants: [us], subjects: [listed, both], rights: [approve], over: [us, uk, gone], match: [hr/*]}
  - {tenants: [staff], subjects: [region], rights: [manage], over: ["eu-*", eu-1, uk]}
`))
	require.NoError(t, err)
	for who, want := range map[string]string{
		"us own": "us", "us listed": "uk us", "us both": "uk us", "us nobody": "", "staff own": "", "staff region": "eu-1 eu-2 uk",
	} {
		tenant, subject, _ := strings.Cut(who, " ")
		access, err := p.AdminAccess(&policy.Caller{CallerID: policy.CallerID{Tenant: tenant, Subject: subject}})
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(access.TenantsUnder(), " "), who)
	}
	assert.Equal(t, []string{"eu-1", "eu-2", "us"}, p.TenantsThatReach("crm"))
	assert.Equal(t, []string{"uk", "us"}, p.TenantsThatReach("hr"))
}
