//go:build linux

package main

import (
	"net/http"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/mcpgateway/mcp-gateway/gateway/upstream/httpconn"
	"github.com/mcpgateway/mcp-gateway/gateway/wire"
	"github.com/mcpgateway/mcp-gateway/rawjson"
)

// startBlind starts the least that a proxy on net/http can be, to show how much of the gateway's cost is its own.
func startBlind() *proxy {
	address := freeAddress()
	p := launch(nil, address, "http://"+address, must(os.Executable()), "-as", "blind", address, "http://"+backendAddress)
	p.isBlind = true
	return p
}

// serveBlind passes bodies on with the gateway's client and buffers. It checks nothing and logs nothing.
func serveBlind(address, backend string) {
	debug.SetGCPercent(800) // as the gateway's under load
	pool := must(httpconn.New(backend, httpconn.Options{}))
	check(http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := wire.ReadAll(r.Body, r.ContentLength, 1<<30)
		if err != nil {
			return // wrk has hung up, at the end of a run
		}
		defer body.Release()
		response, err := pool.Do(r.Context(), &httpconn.Request{Method: r.Method, Target: r.URL.Path, Body: rawjson.Raw(body.Bytes)})
		if err != nil {
			return
		}
		if answer, err := response.ReadAll(1 << 30); err == nil {
			defer answer.Release()
			w.Header()["Content-Type"], w.Header()["Content-Length"] = response.Header["Content-Type"], []string{strconv.Itoa(len(answer.Bytes))}
			_, _ = w.Write(answer.Bytes)
		}
	})))
}
