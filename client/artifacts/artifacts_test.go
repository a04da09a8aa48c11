package artifacts

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/workload"
)

// passableDir returns a folder that the process's user can reach.
func passableDir(t *testing.T) string {
	dir := testenv.ShortDir(t)
	must.NoError(t, os.Chmod(dir, 0o711))
	return dir
}

func fetch(t *testing.T, a workload.Artifact, limits Limits) (folder string, _ error) {
	a.Mode, folder = cmp.Or(a.Mode, workload.ArtifactAny), passableDir(t)
	return folder, download(t.Context(), order{a, limits, folder})
}

func TestWhatIsOverALimitFailsAndIsNeverCutShort(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/slow":
			<-r.Context().Done()
		case "/bomb.gz":
			zipped := gzip.NewWriter(w)
			_, _ = zipped.Write(make([]byte, 100000))
			_ = zipped.Close()
		default:
			w.(http.Flusher).Flush() // so that it names no length
			_, _ = w.Write(make([]byte, 100000))
		}
	}))
	defer server.Close()
	for path, c := range map[string]struct {
		limits Limits
		want   string
	}{
		"/slow":    {Limits{HTTPTimeout: 100 * time.Millisecond}, "takes more than"},
		"/long":    {Limits{MaxDownload: 1000}, "too large"},
		"/bomb.gz": {Limits{MaxDownload: 500000, MaxUnpacked: 1000}, "larger than 1.0 kB"},
	} {
		_, err := fetch(t, workload.Artifact{Source: server.URL + path, Mode: workload.ArtifactFile}, c.limits)
		must.ErrorContains(t, err, c.want)
	}
}

func TestAFailureQuotesNoSecret(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	for _, kind := range []string{"", "git::"} {
		source := kind + strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/file?signature=hunter3"
		_, err := fetch(t, workload.Artifact{Source: source, Options: map[string]string{"token": "hunter/4"}}, Limits{})
		must.Error(t, err)
		must.StrNotContains(t, err.Error(), "hunter")
	}
}

func TestARepositoryComesOnlyOverTheNetwork(t *testing.T) {
	git, dir := testenv.RequireProgram(t, "git"), passableDir(t)
	script := `git init -q app; cd app; echo text > file; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first; git tag one; chmod -R a+rX .`
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	must.NoError(t, cmd.Run())
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	folder, err := fetch(t, workload.Artifact{Source: "git::" + server.URL + "/app", Options: map[string]string{"ref": "one"}}, Limits{})
	must.NoError(t, err)
	must.FileContains(t, filepath.Join(folder, resultName, "file"), "text")
	_, err = fetch(t, workload.Artifact{Source: "git::file://" + dir + "/app"}, Limits{})
	must.ErrorContains(t, err, "not allowed")
}

func TestNothingIsPutOutsideTheTask(t *testing.T) {
	outside, from, dir := t.TempDir(), t.TempDir(), allocdir.Dir(t.TempDir())
	must.NoError(t, dir.Create("task", false))
	must.NoError(t, os.MkdirAll(filepath.Join(from, "tree", "planted"), 0o700))
	must.NoError(t, os.WriteFile(filepath.Join(from, "tree", "planted", "file"), bytes.Repeat([]byte("a"), 9), 0o600))
	must.NoError(t, os.Symlink(outside, filepath.Join(dir.Task("task").Local, "planted")))
	must.Error(t, dir.Import("task", "local", from, "tree", owner.Unchanged, owner.Unchanged))
	must.FileNotExists(t, filepath.Join(outside, "file"))

	must.NoError(t, os.Symlink("../../../../x", filepath.Join(from, "tree", "link")))
	must.ErrorContains(t, dir.Import("task", "local/other", from, "tree", owner.Unchanged, owner.Unchanged), "leads out")
}

func TestAnArchiveKeepsItsLinks(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command("sh", "-ec", `mkdir bin; echo text > bin/file; ln -s file bin/soft; ln bin/file bin/hard; tar czf app.tar.gz ./bin`)
	cmd.Dir = dir
	must.NoError(t, cmd.Run())
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	folder, err := fetch(t, workload.Artifact{Source: server.URL + "/app.tar.gz"}, Limits{})
	must.NoError(t, err)
	for _, name := range []string{"file", "soft", "hard"} {
		must.FileContains(t, filepath.Join(folder, resultName, "bin", name), "text")
	}
}
