//go:build linux

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/pg"
	"github.com/pannier-io/pannier/internal/testenv"
)

// The pages go on from each other, so one shell runs all of their blocks.
func TestSecurityAndOperationsRunAsWritten(t *testing.T) {
	t.Parallel()
	testenv.RequireMounts(t)
	testenv.RequireProgram(t, "restic")
	script := shellBlocks(t, "security.md") + shellBlocks(t, "operations.md") + shellBlocks(t, "recovery.md") + shellBlocks(t, "housekeeping.md")
	output := runInShell(t, openDir(t), script)
	must.RegexMatch(t, regexp.MustCompile(`(?m) c1 .* ready$`), output)
}

func TestBackupsManualRunsAsWrittenAsRoot(t *testing.T) {
	t.Parallel()
	testenv.RequireRoot(t)
	testenv.RequireMounts(t)
	programs, dir := testenv.RequirePostgreSQL(t), openDir(t)
	testenv.NewResticRepository(t, filepath.Join(dir, "vault"))
	must.NoError(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(examplesDir)))
	before, err := os.ReadFile("testdata/postgres/before-manual.sh")
	must.NoError(t, err)
	after, err := os.ReadFile("testdata/postgres/after-manual.sh")
	must.NoError(t, err)
	output := runInShell(t, dir, string(before)+shellBlocks(t, "backups.md")+string(after),
		"PANNIER_VAR_programs="+programs, "PANNIER_VAR_schedule="+pg.RareSchedule, "RESTIC_PASSWORD="+testenv.ResticPassword)
	must.StrContains(t, output, "recovery stopping before commit")
}

func shellBlocks(t *testing.T, name string) (script string) {
	page, err := os.ReadFile("../docs/" + name)
	must.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1)
	must.Greater(t, 2, len(blocks))
	for _, block := range blocks {
		script += string(block[1])
	}
	return script
}

// runInShell runs the script in the folder and in a network of its own, and returns all that it printed.
func runInShell(t *testing.T, dir, script string, env ...string) string {
	enterOwnNetwork(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-e", "-x", "-c", script)
	shell.Dir = dir
	shell.Env = append(env, "PATH="+filepath.Dir(harness.Binary())+":"+os.Getenv("PATH"), "DOCKER_HOST=unix://"+filepath.Join(dir, "no-daemon"))
	// The agents end with the shell, wherever that stops.
	shell.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	output, err := shell.CombinedOutput()
	logs, _ := filepath.Glob(filepath.Join(shell.Dir, "*.log"))
	for _, log := range logs {
		text, _ := os.ReadFile(log)
		t.Logf("%s:\n%s", log, text)
	}
	t.Log(string(output))
	must.NoError(t, err)
	return string(output)
}
