package api

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
)

func clientOf(t *testing.T, config Config) *Client {
	t.Helper()
	client, err := NewClient(config)
	must.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestPanniersVariablesGoBeforeNomads(t *testing.T) {
	env := map[string]string{"PANNIER_ADDR": "ours", "NOMAD_ADDR": "theirs", "NOMAD_TOKEN": "t", "NOMAD_SKIP_VERIFY": "perhaps"}
	must.Eq(t, Config{Address: "ours", Token: "t"}, ConfigFromEnv(func(name string) string { return env[name] }))
}

func TestAddresses(t *testing.T) {
	for config, want := range map[Config]string{
		{}:                                 DefaultAddress,
		{Address: "localhost:1"}:           "http://localhost:1",
		{Address: " https://u:p@a/proxy/"}: "https://u:xxxxx@a/proxy",
		{Address: "a:1", TLS: TLSConfig{ServerName: "b"}}: "https://a:1",
	} {
		must.Eq(t, want, clientOf(t, config).Address())
	}
	_, err := NewClient(Config{Address: "ftp://a"})
	must.ErrorContains(t, err, "ftp://a")
}

func TestTheServersCertificateIsChecked(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `"a:1"`) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	dir := t.TempDir()
	_, err := NewClient(Config{TLS: TLSConfig{CAPath: dir}})
	must.ErrorContains(t, err, "no PEM certificate")
	_, err = clientOf(t, Config{Address: server.URL}).Leader(t.Context())
	must.ErrorContains(t, err, "certificate")

	file := filepath.Join(dir, "ca.pem")
	must.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	for _, trust := range []TLSConfig{{CACert: file}, {CAPath: dir}} {
		leader, err := clientOf(t, Config{Address: server.URL, TLS: trust}).Leader(t.Context())
		must.NoError(t, err)
		must.Eq(t, "a:1", leader)
	}
}

func TestRepliesThatCannotBeTrusted(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/status/leader" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
			return
		}
		w.Header().Set(HeaderDigest, Digest(make([]byte, 32)))
		_, _ = io.WriteString(w, "<html>")
	}))
	defer server.Close()
	client := clientOf(t, Config{Address: server.URL, Token: "secret"})

	_, err := client.Leader(t.Context())
	must.Eq(t, http.StatusFound, StatusOf(err))
	must.ErrorContains(t, client.SaveBackup(t.Context(), Query{}, io.Discard), "checksum")
	_, _, err = client.Jobs(t.Context(), Query{})
	must.ErrorContains(t, err, server.URL)
}
