// Package pemfile reads certificates and keys, with errors that name the file and the fix.
package pemfile

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"github.com/mcpgateway/mcp-gateway/internal/yamlfile"
)

// Read returns the text of a file that holds at least one PEM block.
func Read(path string) ([]byte, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text := yamlfile.Text(saved)
	if block, _ := pem.Decode(text); block == nil {
		return nil, fmt.Errorf("%s is not PEM; it needs its -----BEGIN and -----END lines, not indented", path)
	}
	return text, nil
}

// Roots returns the certificates in a file, and its text. For an empty path it
// returns nil, which crypto/tls takes to mean the system's roots.
func Roots(path string) (*x509.CertPool, []byte, error) {
	if path == "" {
		return nil, nil, nil
	}
	text, err := Read(path)
	if err != nil {
		return nil, nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, nil, fmt.Errorf("%s holds no certificate", path)
	}
	return roots, text, nil
}

// KeyPair reads a certificate and its private key. Its problems have the paths cert_file and key_file.
func KeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := Read(certFile)
	if err != nil {
		return tls.Certificate{}, yamlfile.Under("cert_file", err)
	}
	key, err := Read(keyFile)
	if err != nil {
		return tls.Certificate{}, yamlfile.Under("key_file", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	return pair, yamlfile.Under("key_file", err)
}
