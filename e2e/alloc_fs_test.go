//go:build linux

package e2e

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
)

const filesScript = `seq 1 20 > /local/numbers; echo hidden > /secrets/key; echo hidden > /data/rows; mkfifo /local/fifo
ln -s numbers /local/link; ln -s ../secrets/key /local/to-secret; ln -s /etc/passwd /local/to-host; ln -s ../../.. /local/up`

func TestFiles(t *testing.T) {
	t.Parallel()
	w := startWithShells(t)
	w.Create(harness.Spec("db"))
	id := runOne(w, sleeper("app", "exec").Mount("data", "db", harness.SingleWriter))
	w.CLI("alloc", "exec", id, "sh", "-ec", filesScript)
	token := grant(t, w, "read-fs").SecretID
	const numbers = "task/local/numbers"

	for way, agent := range everyWayIn(w) {
		t.Run("through the "+way, func(t *testing.T) {
			user := caller{t, w, agent, token}
			must.Eq(t, outcome{Stdout: "19\n20\n"}, user.cli(nil, "alloc", "fs", "-job", "-tail", "-n", "2", "app", numbers))

			client, alloc := user.sdkAlloc(id)
			files := client.AllocFS()
			top := withMeta(files.List(alloc, "/", nil))(t)
			must.Len(t, 2, top)
			must.True(t, top[0].Name == "alloc" && top[0].IsDir)
			info := withMeta(files.Stat(alloc, numbers, nil))(t)
			must.Eq(t, 51, info.Size)
			must.Eq(t, "text/plain; charset=utf-8", info.ContentType)
			whole := func(body io.ReadCloser, err error) string {
				defer value(body, err)(t).Close()
				return string(value(io.ReadAll(body))(t))
			}
			must.StrHasPrefix(t, "1\n2\n", whole(files.Cat(alloc, "task/local/link", nil)))
			must.Eq(t, "2\n3", whole(files.ReadAt(alloc, numbers, 2, 3, nil)))

			_, err := files.Cat(alloc, "task/secrets/key", nil)
			must.Eq(t, 403, sdkStatus(err))
			_, _, err = files.Stat(alloc, "missing", nil)
			must.Eq(t, 404, sdkStatus(err))
		})
	}
	t.Run("flags", func(t *testing.T) {
		user := caller{t, w, w.B, token}
		shows := func(pattern string, args ...string) {
			t.Helper()
			must.RegexMatch(t, regexp.MustCompile(pattern), user.cli(nil, append([]string{"alloc", "fs", id[:8]}, args...)...).Stdout)
		}
		shows(`^Mode +Size +Modified Time +Name\nd.* alloc/\nd.* task/\n$`)
		shows(`\n-rw\S+ +51 B .* numbers\n`, "task/local")
		shows(`\n-rw\S+ +51  .* text/plain.* numbers\n$`, "-stat", "-H", numbers)
		shows(`^11\n(\d+\n){9}$`, "-tail", numbers)
		shows(`^0\n$`, "-c", "2", numbers)
		must.StrContains(t, user.cli(nil, "alloc", "fs", "-verbose", "-job", "app").Stderr, id)
	})
	t.Run("refusals", func(t *testing.T) {
		user := caller{t, w, w.B, token}
		for name, words := range map[string]string{
			"task/secrets": "never shown", "task/secrets/key": "never shown", "task/local/to-secret": "never shown",
			"..": "outside", "task/local/to-host": "outside", "task/local/up": "outside",
			"task/local/fifo": "not a regular file", "task/data/rows": "no such file",
		} {
			user.mustFail(words, "alloc", "fs", id, name)
		}
		caller{t, w, w.B, grant(t, w, "read-logs", "alloc-exec").SecretID}.mustFail("needs read-fs", "alloc", "fs", id)
	})
	t.Run("following", func(t *testing.T) {
		user := caller{t, w, w.B, token}
		cmd := user.command("alloc", "fs", "-f", "-n", "1", id, numbers)
		lines := bufio.NewReader(value(cmd.StdoutPipe())(t))
		must.NoError(t, cmd.Start())
		must.Eq(t, "20\n", value(lines.ReadString('\n'))(t))
		client, alloc := user.sdkAlloc(id)
		frames, ended := client.AllocFS().Stream(alloc, numbers, "end", 3, nil, nil)
		must.Eq(t, "20\n", string((<-frames).Data))

		w.CLI("alloc", "exec", id, "sh", "-c", "echo more >> /local/numbers")
		must.Eq(t, "more\n", value(lines.ReadString('\n'))(t))
		must.Eq(t, "more\n", string((<-frames).Data))

		// Nobody who reads its files keeps an allocation's volume.
		w.StopJob("app")
		w.AwaitFree("db")
		w.Must(os.Remove(filepath.Join(w.A.Dir, "alloc", id, numbers)))
		must.NoError(t, cmd.Wait())
		must.Eq(t, "file deleted", (<-frames).FileEvent)
		must.ErrorIs(t, <-ended, io.EOF)
	})
}
