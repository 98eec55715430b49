package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckListsEveryProblemWithFileAndLine(t *testing.T) {
	inNewSetup(t)
	editFile(t, "gateway.yaml", "listen: 127.0.0.1:8080", "listen: http://127.0.0.1:8080")
	editFile(t, "policies.yaml", "# tests:", "tests: [{as: {tenant: default}, deny: [crm/delete]}]")
	_, stderr := gatewayCLI(t, exitFailure, "check")
	assert.Regexp(t, `^gateway.yaml:4: listen: .*\npolicies.yaml:\d+: .*crm/delete.*\n$`, stderr)

	stdout, stderr := gatewayCLI(t, exitFailure, "check --json")
	assert.Empty(t, stderr)
	var report checkReport
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.Len(t, report.Problems, 2)
	assert.Equal(t, []any{false, "gateway.yaml", 4, "listen"}, []any{report.OK, report.Problems[0].File, report.Problems[0].Line, report.Problems[0].Key})
}

func TestCheckSaysThatAPolicyInNacosWasNotChecked(t *testing.T) {
	inNewSetup(t)
	editFile(t, "gateway.yaml", "policy: policies.yaml", "policy: nacos://public/G/p\nnacos: {addresses: [127.0.0.1]}")
	stdout, _ := gatewayCLI(t, 0, "check")
	assert.Contains(t, stdout, "nacos://public/G/p: not checked")
	stdout, _ = gatewayCLI(t, 0, "check --policy policies.yaml")
	assert.Contains(t, stdout, "policies.yaml: ok")
}

func TestStartersCommentedExamplesAreValid(t *testing.T) {
	inNewSetup(t)
	for _, name := range []string{"NACOS_USERNAME", "NACOS_PASSWORD", "SEARCH_KEY"} {
		t.Setenv(name, "value")
	}
	for _, path := range []string{"gateway.yaml", "policies.yaml"} {
		for line := range strings.Lines(fileText(t, path)) {
			if comment, ok := strings.CutPrefix(strings.TrimSpace(line), "# "); ok && !strings.HasSuffix(comment, ".") {
				editFile(t, path, line, strings.Replace(line, "# ", "", 1))
			}
		}
	}
	stdout, _ := gatewayCLI(t, 0, "check")
	assert.Contains(t, stdout, "tests passed: 2")
}
