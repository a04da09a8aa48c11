//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/testenv"
)

// slowRestic is the real one. While the repository has a file "hold", what it reads from a pipe, or
// dumps of a device, stalls after a mebibyte. A manifest is such a stream, so any backup stalls, with its lock taken.
const slowRestic = `#!/bin/bash
stall() {
	head -c 1048576
	while [ -e "$RESTIC_REPOSITORY/hold" ]; do sleep 0.1; done
	exec cat
}
if [ -e "$RESTIC_REPOSITORY/hold" ]; then
	case "$*" in
	*--stdin*) exec RESTIC "$@" < <(stall) ;;
	*dump*.img) exec RESTIC "$@" > >(stall) ;;
	esac
fi
exec RESTIC "$@"
`

// bareNode leaves nothing on the agent's PATH. installRestic then puts slowRestic there.
func (w *backedUp) bareNode() (installRestic func()) {
	program := testenv.RequireProgram(w.t, "restic")
	if !strings.HasPrefix(program, "/usr/") {
		testenv.Skip(w.t, "needs restic under /usr, where a copier sees it")
	}
	folder := filepath.Join(w.Dir, "programs")
	w.Must(os.Mkdir(folder, 0o755))
	w.A.Env = []string{"PATH=" + folder}
	return func() {
		w.Must(os.WriteFile(filepath.Join(folder, "restic"), []byte(strings.ReplaceAll(slowRestic, "RESTIC ", program+" ")), 0o755))
	}
}

func (w *backedUp) holdCopies() (release func()) {
	file := filepath.Join(w.repository.URL, "hold")
	w.Must(os.WriteFile(file, nil, 0o600))
	return func() { w.Must(os.Remove(file)) }
}

func (w *backedUp) locks() []string {
	locks, err := filepath.Glob(filepath.Join(w.repository.URL, "locks", strings.Repeat("?", 64)))
	w.Must(err)
	return locks
}

func (w *backedUp) begin() (id string) {
	words := strings.Fields(w.CLI("backup", "create", "-detach", "-max-pause", "10m", "-job", "db"))
	return words[len(words)-1]
}

func (w *backedUp) awaitBackup(id, what string, met func(*api.Backup) bool) (b *api.Backup) {
	w.t.Helper()
	w.Await("the backup "+what, func() (err error) {
		if b, _, err = w.API().Backup(w.Ctx, id, "", api.Query{}); err == nil && !met(b) {
			err = fmt.Errorf("it is %s (%s), and waits for %q (%s)", b.Status, b.Error, b.WaitsFor, b.CleanupError)
		}
		return err
	})
	return b
}

// beginAndHoldPause returns with the task frozen. The provider has one call about "log" for its draft, and then holds that for the cut.
func (w *backedUp) beginAndHoldPause() (id string, release func()) {
	w.t.Helper()
	calls := len(w.Provider.Calls("log", provider.CreateSnapshot))
	releaseDraft := w.Provider.Inject("log", provider.CreateSnapshot, provider.Trouble{Hold: true})
	id = w.begin()
	w.AwaitCalls("log", provider.CreateSnapshot, calls+1)
	release = w.Provider.Inject("log", provider.CreateSnapshot, provider.Trouble{Hold: true})
	releaseDraft()
	w.AwaitCalls("log", provider.CreateSnapshot, calls+2)
	w.awaitBackup(id, "to be cutting", func(b *api.Backup) bool { return b.Status == "cutting" })
	must.Eq(w.t, "before\n", w.read("mode"))
	return id, release
}

// beginAndHoldCopy returns once the one restic that is at work has the repository locked.
func (w *backedUp) beginAndHoldCopy() (id string, release func()) {
	w.t.Helper()
	release, id = w.holdCopies(), w.begin()
	w.Until("restic to stall", func() bool { return len(w.A.Processes("sleep", "0.1")) > 0 && len(w.locks()) > 0 })
	return id, release
}

func (w *backedUp) read(file string) string {
	text, err := os.ReadFile(filepath.Join(w.Provider.Folder("data"), file))
	w.Must(err)
	return string(text)
}

// wantEnd waits for a backup to be good or, given a cause, to have failed of that, and to leave nothing behind.
func (w *backedUp) wantEnd(id, cause string) {
	w.t.Helper()
	b := w.awaitBackup(id, "to end and be tidied", func(b *api.Backup) bool { return !b.Unfinished })
	if cause == "" {
		must.Eq(w.t, api.BackupGood, b.Status, must.Sprint(b.Error))
	} else {
		must.Eq(w.t, api.BackupFailed, b.Status)
		must.StrContains(w.t, b.Error, cause)
	}
	must.Eq(w.t, "after\n", w.read("mode"))
	w.wantNothingLeft()
	must.Len(w.t, 2, existingDisks(w.World))
}

func (w *backedUp) wantWrites() {
	w.t.Helper()
	size := len(w.read("journal"))
	w.Until("the task to write", func() bool { return len(w.read("journal")) > size })
}

// startAndAwait starts a command, and returns once it has printed a match. finish waits for its end, and returns all that it printed.
func (w *backedUp) startAndAwait(pattern string, args ...string) (finish func() (string, error)) {
	w.t.Helper()
	file, err := os.CreateTemp(w.t.TempDir(), "output")
	w.Must(err)
	defer file.Close()
	cmd := w.Command(w.Ctx, args...)
	cmd.Stdout, cmd.Stderr = file, file
	w.Must(cmd.Start())
	w.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it has ended, unless the test has failed
	printed := func() string {
		text, err := os.ReadFile(file.Name())
		w.Must(err)
		return string(text)
	}
	wanted := regexp.MustCompile(pattern)
	w.Await("a line like "+pattern, func() error {
		if text := printed(); !wanted.MatchString(text) {
			return fmt.Errorf("it has printed %q", text)
		}
		return nil
	})
	return func() (string, error) {
		err := cmd.Wait()
		w.t.Logf("$ pannier %s\n%s", strings.Join(args, " "), printed())
		return printed(), err
	}
}

func (w *backedUp) inRepository(id string) bool {
	return strings.Contains(w.restic("snapshots", "--json"), id)
}
