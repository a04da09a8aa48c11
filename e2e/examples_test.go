//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

const examplesDir = "../examples"

// A reader types commands in the examples' folder, at a development agent.
type reader struct {
	t       *testing.T
	address string
	// used lists the arguments of all that was typed.
	used []string
}

func startDevAgent(t *testing.T) *reader {
	testenv.RequireMounts(t)
	// An address of its own leaves the agent its usual ports.
	ip := fmt.Sprintf("127.%d.%d.%d", 200+rand.IntN(50), rand.IntN(256), 1+rand.IntN(254))
	var log strings.Builder
	agent := exec.Command(harness.Binary(), "agent", "-dev", "-bind", ip)
	agent.Stdout, agent.Stderr = &log, &log
	must.NoError(t, agent.Start())
	t.Cleanup(func() {
		test.NoError(t, agent.Process.Signal(syscall.SIGINT))
		test.NoError(t, agent.Wait())
		if t.Failed() {
			t.Log(log.String())
		}
	})
	r := &reader{t: t, address: "http://" + ip + ":4646"}
	r.await("plugin status", "local")
	return r
}

func (r *reader) try(line string) (string, error) {
	args := strings.Fields(line)
	r.used = append(r.used, args...)
	cmd := exec.CommandContext(r.t.Context(), harness.Binary(), args...)
	cmd.Dir, cmd.Env = examplesDir, []string{"PANNIER_ADDR=" + r.address}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (r *reader) run(line string) string {
	r.t.Helper()
	output, err := r.try(line)
	must.NoError(r.t, err, must.Sprintf("%s: %s", line, output))
	return output
}

// await repeats a command until it prints the words.
func (r *reader) await(line, words string) {
	r.t.Helper()
	must.NoError(r.t, cluster.Await(r.t.Context(), line, func() error {
		if output, err := r.try(line); err != nil || !strings.Contains(output, words) {
			return fmt.Errorf("it printed %q, not %q", output, words)
		}
		return nil
	}))
}

func TestEveryExampleRunsAsWritten(t *testing.T) {
	t.Parallel()
	r := startDevAgent(t)

	r.run("volume create volume.hcl")
	r.run("job run notes.nomad.hcl")
	r.await("alloc logs -job notes", "on this volume: 1")
	r.run("job stop notes")
	r.run("job run notes.nomad.hcl")
	r.await("alloc logs -job notes", "on this volume: 2")

	r.run("volume class apply class.hcl")
	r.run("job run database.nomad.hcl")
	r.run("job run -var release=2 database.nomad.hcl")
	r.await("alloc logs -job database", "ran release 2")
	must.StrContains(t, r.run("alloc logs -job database"), "ran release 1")

	r.run("job run scratch.nomad.hcl")
	r.await("alloc logs -job scratch", "the largest is 100000")
	r.await(`volume status -t {{range.}}{{.ID}};{{end}}end`, "database[0];database[1];database[2];notes;end")

	files, err := os.ReadDir(examplesDir)
	must.NoError(t, err)
	for _, file := range files {
		// PostgreSQL's are run by TestBackupsManualRunsAsWrittenAsRoot.
		if filepath.Ext(file.Name()) == ".hcl" && !strings.HasPrefix(file.Name(), "postgres") {
			test.True(t, slices.Contains(r.used, file.Name()), test.Sprintf("%s is not run by this test", file.Name()))
		}
	}
}
