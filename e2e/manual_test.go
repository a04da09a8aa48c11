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
	"github.com/pannier-io/pannier/internal/testenv"
)

// The pages go on from each other, so one shell runs all of their blocks.
func TestSecurityAndOperationsRunAsWritten(t *testing.T) {
	t.Parallel()
	testenv.RequireMounts(t)
	testenv.RequireProgram(t, "restic")
	script := ""
	for _, name := range []string{"security.md", "operations.md"} {
		page, err := os.ReadFile("../docs/" + name)
		must.NoError(t, err)
		blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1)
		must.Greater(t, 2, len(blocks))
		for _, block := range blocks {
			script += string(block[1])
		}
	}

	enterOwnNetwork(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-e", "-x", "-c", script)
	shell.Dir = openDir(t)
	shell.Env = []string{"PATH=" + filepath.Dir(harness.Binary()) + ":" + os.Getenv("PATH"), "DOCKER_HOST=unix://" + filepath.Join(shell.Dir, "no-daemon")}
	// The agents end with the shell, wherever that stops.
	shell.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	output, err := shell.CombinedOutput()
	logs, _ := filepath.Glob(filepath.Join(shell.Dir, "*.log"))
	for _, log := range logs {
		text, _ := os.ReadFile(log)
		t.Logf("%s:\n%s", log, text)
	}
	must.NoError(t, err, must.Sprint(string(output)))
	must.RegexMatch(t, regexp.MustCompile(`(?m) c1 .* ready$`), string(output))
}
