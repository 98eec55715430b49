package gateway

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// maxSeries bounds the label sets of calls. Past it, new ones lose their tenant and tool.
const maxSeries = 100_000

type metrics struct {
	calls, requests     *prometheus.CounterVec
	authFailures, trial *prometheus.CounterVec
	duration            *prometheus.HistogramVec
	added               prometheus.Histogram
	connectionsRefused  prometheus.Counter

	mu     sync.RWMutex
	series map[seriesKey]series // saves each call from hashing its labels twice
}

type seriesKey struct {
	tenant, server, tool string
	outcome              *outcome
}

type series struct {
	count    prometheus.Counter
	duration prometheus.Observer
}

func newMetrics(g *Gateway, registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: "mcp_gateway_" + name, Help: help}, labels)
	}
	if registerer != nil {
		registerer.MustRegister(gauges{g})
	}
	return &metrics{
		calls:        counter("calls_total", "Calls of tools.", "tenant", "server", "tool", "outcome"),
		requests:     counter("requests_total", "Requests for prompts, resources and completions.", "tenant", "server", "method", "outcome"),
		authFailures: counter("auth_failures_total", "Requests answered with 401.", "reason"),
		trial:        counter("trial_differences_total", "Calls that the trial policy would treat differently.", "would"),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcp_gateway_call_duration_seconds", Help: "Time from a call's arrival to its answer.",
			Buckets: []float64{0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300},
		}, []string{"server", "tool", "outcome"}),
		added: with.NewHistogram(prometheus.HistogramOpts{
			Name: "mcp_gateway_added_latency_seconds", Help: "Time that a forwarded call spent other than with its backend or a person.",
			Buckets: prometheus.ExponentialBuckets(25e-6, 2, 14),
		}),
		connectionsRefused: with.NewCounter(prometheus.CounterOpts{Name: "mcp_gateway_connections_refused_total", Help: "Connections closed at once for max_connections."}),
		series:             make(map[seriesKey]series),
	}
}

// observe labels a call only with names from the policy and the catalog, never with what the caller wrote.
func (m *metrics) observe(c *call, o *outcome) {
	key := seriesKey{outcome: o}
	if c.viewer.Access != nil {
		key.tenant = c.identity.Tenant
	}
	if c.item != nil {
		key.server, key.tool = c.item.Server, c.item.Name
	}
	if !c.op.isTool() {
		m.requests.WithLabelValues(key.tenant, key.server, c.op.method, o.code).Inc()
		return
	}
	s := m.seriesOf(key)
	s.count.Inc()
	s.duration.Observe(c.record.Latency.Seconds())
	if c.trip != nil {
		m.added.Observe((c.record.Latency - c.waited).Seconds())
	}
}

func (m *metrics) seriesOf(key seriesKey) series {
	m.mu.RLock()
	s, ok := m.series[key]
	m.mu.RUnlock()
	if ok {
		return s
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.series) >= maxSeries {
		key.tenant, key.tool = "", ""
	}
	s = series{m.calls.WithLabelValues(key.tenant, key.server, key.tool, key.outcome.code), m.duration.WithLabelValues(key.server, key.tool, key.outcome.code)}
	m.series[key] = s
	return s
}

func (m *metrics) authFailure(reason string) {
	m.authFailures.WithLabelValues(reason).Inc()
	m.seriesOf(seriesKey{outcome: unknownCaller}).count.Inc()
}

func (m *metrics) trialDiffers(would string) { m.trial.WithLabelValues(would).Inc() }

// gauges reads the gateway's state when it is scraped.
type gauges struct{ *Gateway }

var (
	policyInfo      = prometheus.NewDesc("mcp_gateway_policy_info", "The policy in force, by the hash of its text.", []string{"version"}, nil)
	callsInFlight   = prometheus.NewDesc("mcp_gateway_calls_in_flight", "Calls that are being served.", nil, nil)
	callsWaiting    = prometheus.NewDesc("mcp_gateway_requests_waiting", "Requests that wait for the CPU.", nil, nil)
	openConnections = prometheus.NewDesc("mcp_gateway_connections", "Open connections to the MCP port.", nil, nil)
	openStreams     = prometheus.NewDesc("mcp_gateway_streams", "Standing streams to clients.", nil, nil)
	bufferedBytes   = prometheus.NewDesc("mcp_gateway_buffered_bytes", "Bytes of large requests and results that are in memory.", nil, nil)
	clientSessions  = prometheus.NewDesc("mcp_gateway_client_sessions", "Sessions of legacy clients.", nil, nil)
	openProblems    = prometheus.NewDesc("mcp_gateway_problems", "Problems with the registry and its servers, as doctor lists them.", nil, nil)
	serverInstances = prometheus.NewDesc("mcp_gateway_instances", "Instances of a server, by state.", []string{"server", "state"}, nil)
	serverSessions  = prometheus.NewDesc("mcp_gateway_backend_sessions", "Callers' sessions with a server.", []string{"server"}, nil)
	serverTools     = prometheus.NewDesc("mcp_gateway_tools", "Tools listed for a server's default version.", []string{"server"}, nil)
)

func (g gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		policyInfo, callsInFlight, callsWaiting, openConnections, openStreams, bufferedBytes,
		clientSessions, openProblems, serverInstances, serverSessions, serverTools,
	} {
		descriptions <- d
	}
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	set := func(d *prometheus.Desc, value int, labels ...string) {
		if metric, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, float64(value), labels...); err == nil {
			out <- metric
		}
	}
	s := g.state.Load()
	set(policyInfo, 1, s.policy.Version())
	set(callsInFlight, int(g.calls.inUse()))
	set(callsWaiting, g.Waiting())
	set(openConnections, int(g.connections.Load()))
	set(openStreams, int(g.streams.inUse()))
	set(bufferedBytes, int(g.buffered.inUse()))
	set(clientSessions, g.sessions.size())
	set(openProblems, len(s.fleet.Problems))
	for _, server := range s.fleet.Servers() {
		states, sessions, tools := map[string]int{"healthy": 0, "ejected": 0, "down": 0, "starting": 0}, 0, 0
		for _, version := range server.Versions {
			if version.Version == server.Default {
				tools = max(tools, version.Tools)
			}
			for _, instance := range version.Instances {
				states[instance.State]++
				sessions += instance.Sessions
			}
		}
		for state, count := range states {
			set(serverInstances, count, server.Name, state)
		}
		set(serverSessions, sessions, server.Name)
		set(serverTools, tools, server.Name)
	}
}
