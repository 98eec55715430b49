package policy

import "time"

// These are policies.yaml as it is written.

type fileSpec struct {
	Groups  map[string][]string   `yaml:"groups"`
	Roles   map[string]roleSpec   `yaml:"roles"`
	Tenants map[string]tenantSpec `yaml:"tenants"`
	Limits  []limitSpec           `yaml:"limits"`
	Rules   []ruleSpec            `yaml:"rules"`
	Blocked []blockSpec           `yaml:"blocked"`
	Admins  []adminSpec           `yaml:"admins"`
	Tests   []testSpec            `yaml:"tests"`
}

type roleSpec struct {
	Allow []string `yaml:"allow"`
	Deny  []string `yaml:"deny"`
}

type tenantSpec struct {
	Servers      []string          `yaml:"servers"`
	DefaultRoles []string          `yaml:"default_roles"`
	Roles        []string          `yaml:"roles"`
	Versions     map[string]string `yaml:"versions"`
}

type choiceSpec struct {
	Match    []string `yaml:"match"`
	Tenants  []string `yaml:"tenants"`
	Roles    []string `yaml:"roles"`
	Subjects []string `yaml:"subjects"`
	Agents   []string `yaml:"agents"`
	TokenIDs []string `yaml:"token_ids"`
}

func (c *choiceSpec) lists() map[string][]string {
	return map[string][]string{
		"match": c.Match, "tenants": c.Tenants, "roles": c.Roles,
		"subjects": c.Subjects, "agents": c.Agents, "token_ids": c.TokenIDs,
	}
}

type selectorSpec struct {
	Choice choiceSpec  `yaml:",inline"`
	Except *choiceSpec `yaml:"except"`
}

type limitSpec struct {
	Selector selectorSpec `yaml:",inline"`
	Name     string       `yaml:"name"`
	Per      any          `yaml:"per"` // a word, or a list of them
	Rate     *string      `yaml:"rate"`
	Burst    *int         `yaml:"burst"`
	InFlight *int         `yaml:"in_flight"`
	Quota    *string      `yaml:"quota"`
	Repeats  *string      `yaml:"repeats"`
}

type ruleSpec struct {
	Selector selectorSpec `yaml:",inline"`
	Name     string       `yaml:"name"`
	When     *string      `yaml:"when"`
	Effect   string       `yaml:"effect"`
	Message  string       `yaml:"message"`
}

type blockSpec struct {
	Selector selectorSpec `yaml:",inline"`
	Reason   string       `yaml:"reason"`
}

type adminSpec struct {
	Selector selectorSpec `yaml:",inline"`
	Rights   []Right      `yaml:"rights"`
	Over     []string     `yaml:"over"`
}

type testSpec struct {
	As struct {
		Tenant  string   `yaml:"tenant"`
		Subject string   `yaml:"subject"`
		Agent   string   `yaml:"agent"`
		Roles   []string `yaml:"roles"`
	} `yaml:"as"`
	Args    map[string]any `yaml:"args"`
	Hints   []string       `yaml:"hints"`
	At      *time.Time     `yaml:"at"`
	Allow   []string       `yaml:"allow"`
	Confirm []string       `yaml:"confirm"`
	Approve []string       `yaml:"approve"`
	Deny    []string       `yaml:"deny"`
}
