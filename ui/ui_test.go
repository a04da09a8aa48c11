package ui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

func ask(method, path, etag string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(reply, request)
	return reply
}

func TestEveryReplyCarriesThePolicy(t *testing.T) {
	for _, c := range []struct {
		method, path string
		status       int
		kind         string
	}{
		{"GET", "/ui", http.StatusOK, "text/html"},
		{"GET", "/ui/volumes/default/a.js", http.StatusOK, "text/html"},
		{"HEAD", "/ui/assets/views/volume.js", http.StatusOK, "text/javascript"},
		{"GET", "/ui/assets/views", http.StatusNotFound, "text/plain"},
		{"GET", "/ui/assets/../ui.go", http.StatusNotFound, "text/plain"},
		{"POST", "/ui/", http.StatusMethodNotAllowed, "text/plain"},
	} {
		reply := ask(c.method, c.path, "")
		test.Eq(t, c.status, reply.Code, test.Sprint(c.path))
		test.StrHasPrefix(t, c.kind, reply.Header().Get("Content-Type"))
		test.StrHasPrefix(t, "default-src 'none'; ", reply.Header().Get("Content-Security-Policy"))
		test.StrNotContains(t, reply.Header().Get("Content-Security-Policy"), "unsafe")
	}
}

func TestOnlyAnUnchangedFileComesFromTheCache(t *testing.T) {
	etag := ask("GET", "/ui/assets/app.js", "").Header().Get("ETag")
	must.Eq(t, http.StatusNotModified, ask("GET", "/ui/assets/app.js", etag).Code)
	must.Eq(t, http.StatusOK, ask("GET", "/ui/assets/api.js", etag).Code)
}

func TestNoFileParsesMarkupOrReachesOutside(t *testing.T) {
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|eval\(|(src=|href=|from |url\().?(https?:)?//`)
	must.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		reply := ask("GET", "/ui/"+name, "")
		test.NotEq(t, "", reply.Header().Get("Content-Type"), test.Sprint(name))
		test.Eq(t, "", forbidden.FindString(reply.Body.String()), test.Sprint(name))
		return nil
	}))
}
