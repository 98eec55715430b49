// Package admin serves the operators' port: health and metrics.
package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway"
)

// Options are what the port reports on.
type Options struct {
	Gateway *gateway.Gateway
	Audit   *audit.Log
	Metrics prometheus.Gatherer
}

// New returns the handler of the admin port.
func New(o Options) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(o.Metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := o.ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
}

// ready names no file or address, since anyone may ask.
func (o Options) ready() error {
	if o.Audit.Err() != nil {
		return errors.New("the audit log cannot be written")
	}
	return o.Gateway.Ready()
}
