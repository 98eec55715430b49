package service_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	gt "github.com/mcpgateway/mcp-gateway/internal/gatewaytest"
)

func TestTLSServesHTTP2AndReachesAnHTTPSBackend(t *testing.T) {
	backend := httptest.NewTLSServer((&gt.Backend{Tools: []string{"echo"}}).Start(t))
	t.Cleanup(backend.Close)
	key, err := x509.MarshalPKCS8PrivateKey(backend.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	g := gt.Start(t, gt.Setup{
		Config: "tls: {cert_file: cert.pem, key_file: key.pem}\nservers:\n" +
			"  trusted: {urls: [\"" + backend.URL + "\"], tls: {ca_file: cert.pem}}\n  unknown: {urls: [\"" + backend.URL + "\"]}\n",
		Files: map[string]string{
			"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: backend.Certificate().Raw})),
			"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		},
	})
	roots := x509.NewCertPool()
	roots.AddCert(backend.Certificate())
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()

	request, err := http.NewRequest(http.MethodPost, g.URL()+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"trusted__echo"}}`))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+g.Token("acme", "ann"))
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "HTTP/2.0", response.Proto)
	assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"result":`+gt.TextResult("{}")+`}`, string(body))
	assert.Contains(t, g.Log(), "has a certificate that is not trusted")
}

func TestHealthAndMetricsNeedNoToken(t *testing.T) {
	g := gt.Start(t, gt.Setup{})
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		c := g.Client("acme", "ann").With("Authorization", "")
		assert.Equal(t, http.StatusOK, c.At(g.AdminURL()+path).Do(http.MethodGet, "").Status, path)
		assert.Equal(t, http.StatusNotFound, c.At(g.URL()+path).Do(http.MethodGet, "").Status, "%s is not on the agents' port", path)
	}
}

func TestRotatedSecretHoldsUpNoPolicyChange(t *testing.T) {
	setup := gt.Setup{Config: "audit:\n  key: ${file:audit.key}", Files: map[string]string{"audit.key": strings.Repeat("a", 32)}}
	g := gt.Start(t, setup)
	setup.Files["audit.key"], setup.Policy = strings.Repeat("b", 32), gt.OpenPolicy+"blocked: [{subjects: [ann]}]"
	g.Write(setup)
	gt.Eventually(t, "the caller is blocked", func() bool { return g.Client("acme", "ann").Request("ping", "{}").Status == http.StatusUnauthorized })
	gt.Eventually(t, "the log asks for a restart", func() bool { return strings.Contains(g.Log(), "stays in use until a restart") })
}
