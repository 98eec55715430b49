package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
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

// serveMetadata serves RFC 9728's document for the endpoint at path. It is public, so any page may read it.
func (v *visit) serveMetadata(path string) {
	var document []byte
	if _, known := endpointAt(strings.TrimPrefix(path, v.state.prefix)); known || strings.TrimSuffix(path, "/") == "" {
		escaped := (&url.URL{Path: path}).EscapedPath()
		document = v.state.auth.Metadata(v.publicURL(strings.TrimPrefix(escaped, v.state.prefix)))
	}
	switch {
	case !v.allowOrigin("*"):
	case document == nil:
		v.reject(http.StatusNotFound, "There is nowhere to sign in. Ask the gateway's operator for a token.")
	default:
		v.out.w.Header().Set("Content-Type", "application/json")
		_, _ = v.out.w.Write(document)
	}
}

// publicURL returns the URL by which the client reached an escaped path.
func (v *visit) publicURL(path string) string {
	switch {
	case v.state.PublicURL != "":
		return v.state.PublicURL + path
	case v.http.TLS != nil:
		return "https://" + v.http.Host + path
	}
	return "http://" + v.http.Host + path
}

// source returns the client's address: the nearest hop that is not one of our own proxies.
func (v *visit) source() string {
	if v.hop != nil {
		return v.hop.Source
	}
	source, _, _ := net.SplitHostPort(v.http.RemoteAddr)
	if len(v.state.proxies) == 0 {
		return source
	}
	hops := strings.Split(strings.Join(v.http.Header["X-Forwarded-For"], ","), ",")
	address, _ := netip.ParseAddr(source)
	for _, hop := range slices.Backward(hops) {
		if !slices.ContainsFunc(v.state.proxies, func(p netip.Prefix) bool { return p.Contains(address.Unmap()) }) {
			break
		}
		hop = strings.TrimSpace(hop)
		if host, _, err := net.SplitHostPort(hop); err == nil {
			hop = host
		}
		next, err := netip.ParseAddr(hop)
		if err != nil {
			break
		}
		address = next.WithZone("")
		source = address.String()
	}
	return source
}
