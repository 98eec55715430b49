package gateway

import (
	"net"
	"net/http"
	"net/url"
)

// checkOrigin keeps out web pages that are not listed, and answers preflights. It reports whether the request goes on.
func (v *visit) checkOrigin() bool {
	origin := v.header("Origin")
	if origin == "" {
		return true
	}
	if !v.state.origins[origin] && !isOwnOrigin(origin, v.http.Host) {
		v.reject(http.StatusForbidden, "This web origin may not call the gateway. List it under allowed_origins.")
		return false
	}
	return v.allowOrigin(origin)
}

// isOwnOrigin counts only hosts that DNS cannot rebind.
func isOwnOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	if err != nil || u.Host != host {
		return false
	}
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()) != nil
}

func (v *visit) allowOrigin(origin string) (goOn bool) {
	h := v.out.w.Header()
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Vary", "Origin")
	if v.http.Method != http.MethodOptions {
		h.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, WWW-Authenticate, Retry-After")
		return true
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	h.Set("Access-Control-Allow-Headers", v.header("Access-Control-Request-Headers"))
	h.Set("Access-Control-Max-Age", "7200")
	v.out.w.WriteHeader(http.StatusNoContent)
	return false
}
