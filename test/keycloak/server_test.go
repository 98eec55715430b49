//go:build interop

package keycloak

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
)

// A server is a real Keycloak on loopback, with the realm of realm.json in memory.
type server struct{ url string }

func start(t *testing.T) server {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := server{"http://" + listener.Addr().String()}
	require.NoError(t, listener.Close())

	cmd := exec.CommandContext(t.Context(), filepath.Join(cache, "mcp-gateway-tests/keycloak/server/bin/kc.sh"), "start", "--optimized",
		"--cache=local", "--http-enabled=true", "--http-host=127.0.0.1", "--http-port="+s.url[strings.LastIndex(s.url, ":")+1:], "--hostname="+s.url)
	cmd.Env = append(os.Environ(), "KC_BOOTSTRAP_ADMIN_USERNAME=admin", "KC_BOOTSTRAP_ADMIN_PASSWORD=admin",
		"JAVA_OPTS_KC_HEAP=-Xmx768m", "JAVA_OPTS_APPEND=-XX:TieredStopAtLevel=1")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = t.Output(), t.Output(), 5*time.Second
	require.NoError(t, cmd.Start(), "run test/keycloak/setup first")
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	require.Eventually(t, func() bool {
		_, err := s.config("master", "admin-cli").PasswordCredentialsToken(t.Context(), "admin", "admin")
		return err == nil
	}, 3*time.Minute, 500*time.Millisecond)

	realm, err := os.ReadFile("realm.json")
	require.NoError(t, err)
	s.admin(t, http.MethodPost, "", string(realm), nil)
	return s
}

func (s server) issuer() string { return s.url + "/realms/company" }

func (s server) config(realm, client string, scopes ...string) *oauth2.Config {
	return &oauth2.Config{ClientID: client, Scopes: scopes, Endpoint: oauth2.Endpoint{TokenURL: s.url + "/realms/" + realm + "/protocol/openid-connect/token"}}
}

// signIn returns ann's tokens for a client.
func (s server) signIn(t *testing.T, client string) *oauth2.Token {
	token, err := s.config("company", client, "openid", "organization").PasswordCredentialsToken(t.Context(), "ann", "ann-password")
	require.NoError(t, err)
	return token
}

// admin calls the admin API at a path below /admin/realms.
func (s server) admin(t *testing.T, method, path, body string, into any) {
	token, err := s.config("master", "admin-cli").PasswordCredentialsToken(t.Context(), "admin", "admin")
	require.NoError(t, err)
	req, err := http.NewRequestWithContext(t.Context(), method, s.url+"/admin/realms"+path, strings.NewReader(body))
	require.NoError(t, err)
	token.SetAuthHeader(req)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Less(t, resp.StatusCode, 300, string(answer))
	if into != nil {
		require.NoError(t, json.Unmarshal(answer, into))
	}
}

// replaceSigningKey adds a new RSA key and deletes the one that the realm began with.
func (s server) replaceSigningKey(t *testing.T) {
	var old []struct{ ID string }
	s.admin(t, http.MethodGet, "/company/components?name=rsa-generated", "", &old)
	require.Len(t, old, 1)
	s.admin(t, http.MethodPost, "/company/components",
		`{"name": "next", "providerId": "rsa-generated", "providerType": "org.keycloak.keys.KeyProvider", "config": {"priority": ["200"]}}`, nil)
	s.admin(t, http.MethodDelete, "/company/components/"+old[0].ID, "", nil)
}
