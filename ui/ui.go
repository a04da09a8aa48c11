// Package ui serves the dashboard: static files that are embedded as they are written.
//
// The files hold no data, so they need no token. The page uses the HTTP API
// with its user's token. Its content security policy lets it
// reach nothing but its own agent, and keeps it from turning text into markup.
package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed index.html assets
var files embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not depend on the machine's mime.types, as a browser refuses a module of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves /ui and all below it.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "no-referrer")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "The dashboard's files can only be read", http.StatusMethodNotAllowed)
		return
	}
	// Every view is the same page, which reads its address.
	name := "index.html"
	if strings.HasPrefix(r.URL.Path, "/ui/assets/") {
		name = strings.TrimPrefix(r.URL.Path, "/ui/")
	}
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	// Asking each time keeps a browser from mixing two versions after an upgrade.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
