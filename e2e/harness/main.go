//go:build linux

package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/internal/sandbox"
	"github.com/pannier-io/pannier/internal/testenv"
)

const (
	module = "github.com/pannier-io/pannier"
	// Clusters mostly wait, so more of them fit than there are cores.
	defaultParallel = "6"
)

var programs string

// Binary is the path of the pannier under test.
func Binary() string { return filepath.Join(programs, "pannier") }

// Worker is the path of the test task outside an exec task; inside one it is /bin/worker.
func Worker() string { return filepath.Join(programs, "tasks", "worker") }

// Main is a TestMain: it isolates the tests, and builds the programs that they run.
func Main(m *testing.M) {
	cluster.RunIfHost()
	testenv.Isolate()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if err := flag.Set("test.parallel", defaultParallel); err != nil { // the command line is parsed later, and wins
		return err
	}
	if programs = os.Getenv(programsVariable); programs != "" {
		if err := makeNetwork(); err != nil {
			return err
		}
		m.Run()
		return nil
	}
	if programs, err = sandbox.TempDir(); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(programs) }() // only programs are in it
	if given := os.Getenv("PANNIER_TEST_BINARY"); given != "" {
		err = os.Symlink(given, Binary())
	} else {
		err = build(module, Binary())
	}
	if err != nil {
		return err
	}
	if err := build(module+"/e2e/worker", Worker()); err != nil {
		return err
	}
	if m.Run() != 0 {
		return nil // the testing package exits with that status
	}
	return goleak.Find(goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

func build(pkg, to string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", to, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return nil
}
