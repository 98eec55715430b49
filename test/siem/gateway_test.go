//go:build interop && linux

package siem_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/audit/logfile"
	"github.com/mcpgateway/mcp-gateway/internal/audittest"
)

const (
	apiKey        = "a-key-for-the-tests-0123456789abcdef"
	gatewayConfig = `
listen: %s
admin: {listen: %q}
auth:
  api_keys: [{sha256: "%x", tenant: acme, subject: load, roles: [user]}]
servers:
  backend: {urls: [%q]}
audit:
  rotate_size: 256KiB
  key: 0123456789abcdef0123456789abcdef
  sinks:
    siem: {type: webhook, url: %q, secret: 0123456789abcdef0123456789abcdef}
`
	policies = `
roles: {user: {allow: ["backend/*"]}}
tenants: {acme: {servers: [backend]}}
`
)

// A numbers is a set of the numbers that calls carry.
type numbers struct{ sync.Map }

func (s *numbers) add(n int64) { s.Store(n, true) }

func (s *numbers) size() (n int) {
	for range s.Range {
		n++
	}
	return n
}

func (s *numbers) missingFrom(other *numbers) (missing []any) {
	for n := range s.Range {
		if _, ok := other.Load(n); !ok {
			missing = append(missing, n)
		}
	}
	return missing
}

type echoArgs struct {
	N int64 `json:"n"`
}

// A rig is the real binary, with a go-sdk server behind it and a webhook that fails at random.
type rig struct {
	binary, dir, listen, admin string
	next                       atomic.Int64
	ran, answered              numbers
	received                   sync.Map // lines, by event id
	faults                     atomic.Int64
}

func newRig(t *testing.T, dir string) *rig {
	r := &rig{binary: filepath.Join(t.TempDir(), "mcp-gateway"), dir: dir, listen: freeAddress(t), admin: freeAddress(t)}
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", r.binary, "../../cmd/mcp-gateway").CombinedOutput()
	require.NoError(t, err, "%s", out)

	server := mcp.NewServer(&mcp.Implementation{Name: "backend", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, args echoArgs) (*mcp.CallToolResult, any, error) {
		r.ran.add(args.N)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "echoed"}}}, nil, nil
	})
	backend := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	receiver := httptest.NewServer(http.HandlerFunc(r.receive))
	t.Cleanup(backend.Close)
	t.Cleanup(receiver.Close)
	write(t, dir, "gateway.yaml", fmt.Sprintf(gatewayConfig, r.listen, r.admin, sha256.Sum256([]byte(apiKey)), backend.URL, receiver.URL))
	write(t, dir, "policies.yaml", policies)
	return r
}

// receive fails a batch before it has stored it, or after.
func (r *rig) receive(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	luck := rand.IntN(10)
	if luck < 3 {
		r.faults.Add(1)
	}
	if err != nil || luck == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	} else if luck == 1 {
		panic(http.ErrAbortHandler)
	}
	for line := range bytes.Lines(body) {
		var record struct{ ID string }
		_ = json.Unmarshal(line, &record)
		r.received.Store(record.ID, strings.TrimSuffix(string(line), "\n"))
	}
	if luck == 2 {
		panic(http.ErrAbortHandler)
	}
}

func (r *rig) command(args ...string) *exec.Cmd {
	return exec.Command(r.binary, append(args, "--config", filepath.Join(r.dir, "gateway.yaml"))...)
}

func (r *rig) serve(t *testing.T) *process { return start(t, r.command("serve"), r.listen, r.admin) }

var client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

// call makes one call, and returns the answer if there was one.
func (r *rig) call() string {
	n := r.next.Add(1)
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"backend__echo","arguments":{"n":%[1]d}}}`, n)
	request, _ := http.NewRequest(http.MethodPost, "http://"+r.listen+"/mcp", strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + apiKey}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := client.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if bytes.Contains(answer, []byte("echoed")) {
		r.answered.add(n)
	}
	return string(answer)
}

func (r *rig) works() bool { return strings.Contains(r.call(), "echoed") }

func (r *rig) ready() bool {
	response, err := client.Get("http://" + r.admin + "/readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// load makes calls from several clients until stop is called.
func (r *rig) load() (stop func()) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for !stopped.Load() && r.call() != "" {
				continue
			}
		})
	}
	return func() {
		stopped.Store(true)
		callers.Wait()
	}
}

// logged returns the numbers of the calls that have a record of an event.
func (r *rig) logged(t *testing.T, event string) *numbers {
	set := &numbers{}
	for _, record := range audittest.Records(t, filepath.Join(r.dir, "audit"), event) {
		if args, ok := record["args"].(map[string]any); ok {
			set.add(int64(args["n"].(float64)))
		}
	}
	return set
}

// settle waits for the receiver to have every line, stops the gateway, and checks the log against what happened.
func (r *rig) settle(t *testing.T, gateway *process) {
	dir := filepath.Join(r.dir, "audit")
	lines := audittest.Lines(t, dir)
	for _, line := range lines {
		e, _ := logfile.Parse(line)
		arrived := func() bool {
			got, _ := r.received.Load(e.Text(logfile.FieldNamed("id")))
			return got == string(line)
		}
		if !arrived() {
			require.Eventually(t, arrived, patience, tick, "record %d", e.Seq)
		}
	}
	gateway.signal(syscall.SIGTERM)
	assert.Empty(t, r.answered.missingFrom(r.logged(t, audit.ToolCall)), "answered with no closing record")
	assert.Empty(t, r.ran.missingFrom(r.logged(t, audit.ToolStart)), "ran with no start record")
	out, err := r.command("audit", "verify").CombinedOutput()
	require.NoError(t, err, "%s", out)
	files, err := logfile.List(dir)
	require.NoError(t, err)
	t.Logf("%d calls answered; %d records in %d files; the receiver failed %d times", r.answered.size(), len(lines), len(files), r.faults.Load())
}

func TestFiftyKillsUnderLoadLoseNothing(t *testing.T) {
	r := newRig(t, t.TempDir())
	for range 50 {
		gateway := r.serve(t)
		require.Eventually(t, r.works, patience, tick)
		stop := r.load()
		time.Sleep(rand.N(400 * time.Millisecond))
		gateway.signal(syscall.SIGKILL)
		stop()
	}
	r.settle(t, r.serve(t))
	assert.Positive(t, r.faults.Load())

	out, err := r.command("audit", "query", "--json", "--outcome", "outcome_unknown").Output()
	require.NoError(t, err)
	cutShort := r.logged(t, audit.ToolStart).missingFrom(r.logged(t, audit.ToolCall))
	assert.NotEmpty(t, cutShort, "the kills met calls in flight")
	assert.Len(t, cutShort, bytes.Count(out, []byte{'\n'}))
}

func TestClosedStandardOutputDoesNotEndTheGateway(t *testing.T) {
	r := newRig(t, t.TempDir())
	write(t, r.dir, "gateway.yaml", string(read(t, filepath.Join(r.dir, "gateway.yaml")))+"    console: {type: stdout}\n")
	collector, stdout, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, collector.Close())
	defer stdout.Close()
	cmd := r.command("serve")
	cmd.Stdout = stdout
	gateway := start(t, cmd, r.listen)
	require.Eventually(t, func() bool { return bytes.Contains(read(t, gateway.output), []byte("broken pipe")) }, patience, tick)
	require.Eventually(t, r.works, patience, tick)
}

func TestFullDiskRefusesCallsUntilThereIsRoom(t *testing.T) {
	const inside = "SIEM_TEST_MOUNT_NAMESPACE"
	if os.Getenv(inside) == "" { // so that the mount needs no privilege, and cannot outlive the test
		cmd := asUser(exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$"), 0)
		cmd.Env = append(os.Environ(), inside+"=1")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		t.Logf("%s", out)
		return
	}
	dir := t.TempDir()
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"))
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	r := newRig(t, dir)
	ballast := write(t, dir, "ballast", strings.Repeat("x", 3800<<10))
	gateway := r.serve(t)
	require.Eventually(t, r.works, patience, tick)
	require.Eventually(t, func() bool { return bytes.Contains(read(t, gateway.output), []byte("nearly full")) }, patience, tick)

	stop := r.load()
	require.Eventually(t, func() bool { return strings.Contains(r.call(), "audit_unavailable") }, patience, tick)
	stop()
	require.Eventually(t, func() bool { return strings.Contains(r.call(), "audit_unavailable") && !r.ready() }, patience, tick)

	require.NoError(t, os.Remove(ballast))
	require.Eventually(t, r.ready, patience, tick, "with no call to prompt it")
	require.True(t, r.works())
	r.settle(t, gateway)
	assert.NotEmpty(t, audittest.Records(t, filepath.Join(dir, "audit"), audit.LogOutage))
}
