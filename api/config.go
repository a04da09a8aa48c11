package api

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// DefaultAddress is where an agent listens unless it is told otherwise.
const DefaultAddress = "http://127.0.0.1:4646"

// Config says which agent to talk to, and as whom. The zero value reaches a local agent.
type Config struct {
	Address, Region, Namespace, Token string
	// HTTPAuth is user:password, for a proxy in front of the agent.
	HTTPAuth string
	TLS      TLSConfig
}

// TLSConfig names the files for an https address.
type TLSConfig struct {
	// CAPath is a folder of certificates. CACert, a file, goes before it.
	CACert, CAPath string
	// CAText is PEM, and goes before both.
	CAText                string
	ClientCert, ClientKey string
	ServerName            string
	SkipVerify            bool
}

// ConfigFromEnv reads each setting from its PANNIER_ variable or, failing that, its NOMAD_ one.
func ConfigFromEnv(getenv func(string) string) Config {
	get := func(name string) string { return cmp.Or(getenv("PANNIER_"+name), getenv("NOMAD_"+name)) }
	skip, _ := strconv.ParseBool(get("SKIP_VERIFY")) // anything but a clear yes verifies
	return Config{
		Address: get("ADDR"), Region: get("REGION"), Namespace: get("NAMESPACE"),
		Token: get("TOKEN"), HTTPAuth: get("HTTP_AUTH"),
		TLS: TLSConfig{
			CACert: get("CACERT"), CAPath: get("CAPATH"),
			ClientCert: get("CLIENT_CERT"), ClientKey: get("CLIENT_KEY"),
			ServerName: get("TLS_SERVER_NAME"), SkipVerify: skip,
		},
	}
}

// baseURL takes an address with no scheme as https if there are TLS settings, and as http if not.
func (c Config) baseURL() (*url.URL, error) {
	address := cmp.Or(strings.TrimSpace(c.Address), DefaultAddress)
	switch {
	case strings.Contains(address, "://"):
	case c.TLS == TLSConfig{}:
		address = "http://" + address
	default:
		address = "https://" + address
	}
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("address %q is not of the form %s", c.Address, DefaultAddress)
	}
	return base, nil
}

func (c TLSConfig) load() (*tls.Config, error) {
	roots, err := c.roots()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots, ServerName: c.ServerName, InsecureSkipVerify: c.SkipVerify}
	if (c.ClientCert == "") != (c.ClientKey == "") {
		return nil, errors.New("a client certificate and its key must be given together")
	}
	if c.ClientCert != "" {
		pair, err := tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("read the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// roots returns nil to trust the system's authorities.
func (c TLSConfig) roots() (*x509.CertPool, error) {
	if pool := x509.NewCertPool(); c.CAText != "" {
		pool.AppendCertsFromPEM([]byte(c.CAText))
		return pool, nil
	}
	files := []string{c.CACert}
	if c.CACert == "" {
		if c.CAPath == "" {
			return nil, nil
		}
		entries, err := os.ReadDir(c.CAPath)
		if err != nil {
			return nil, fmt.Errorf("read the CA folder: %w", err)
		}
		files = nil
		for _, entry := range entries {
			if !entry.IsDir() {
				files = append(files, filepath.Join(c.CAPath, entry.Name()))
			}
		}
	}
	pool, found := x509.NewCertPool(), false
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("read the CA certificate: %w", err)
		}
		found = pool.AppendCertsFromPEM(text) || found
	}
	if !found {
		return nil, fmt.Errorf("%s holds no PEM certificate", cmp.Or(c.CACert, c.CAPath))
	}
	return pool, nil
}
