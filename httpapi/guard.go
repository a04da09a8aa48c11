package httpapi

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/httpapi/rest"
)

// guard refuses what a web page could make an operator's browser send.
func (a *API) guard(next http.Handler) http.Handler {
	machine, _ := os.Hostname() // without it there is one name fewer
	agent := a.config.Agent
	names := []string{"localhost", machine, agent.Name, hostOf(agent.Listen.AdvertiseHTTP)}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case r.Context().Value(excessKey{}) != nil:
			w.Header().Set("Connection", "close")
			writeError(w, http.StatusTooManyRequests, fmt.Sprintf(
				"your address has %d connections open already; limits { http_max_conns_per_client } sets the limit", agent.Limits.HTTPMaxConnsPerClient))
		case crossOrigin(r):
			writeError(w, http.StatusForbidden, "a web page from another origin may not use this API")
		case a.mayBeRebound(r) && !knownHost(hostOf(r.Host), names):
			writeError(w, http.StatusForbidden, fmt.Sprintf(
				"this agent does not answer to the name %.140q without TLS or an ACL token: use its IP address, or localhost", hostOf(r.Host)))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// crossOrigin lets a link from elsewhere open the dashboard, and nothing more.
func crossOrigin(r *http.Request) bool {
	if r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, "/v1/") {
		return false
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	parsed, err := url.Parse(origin)
	return err != nil || !strings.EqualFold(parsed.Host, r.Host)
}

// mayBeRebound reports whether the request could come from a page whose own
// name was pointed at this agent. Such a page has no certificate and no token.
// On a network address tools use names of every kind, so only what a browser
// sends with a write is suspect there.
func (a *API) mayBeRebound(r *http.Request) bool {
	if r.TLS != nil || a.agent.ChecksTokens() && (rest.TokenOf(r) != "" || !strings.HasPrefix(r.URL.Path, "/v1/")) {
		return false
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return !ok || local.IP.IsLoopback() || r.Header.Get("Origin") != ""
}

func knownHost(host string, names []string) bool {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	_, notIP := netip.ParseAddr(host)
	return notIP == nil || host == "" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, host) })
}

// hostOf drops the port, if there is one.
func hostOf(address string) string { return (&url.URL{Host: address}).Hostname() }
