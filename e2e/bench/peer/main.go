//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"text/tabwriter"

	"github.com/pannier-io/pannier/internal/sandbox"
)

// The first argument tells the program which of its inner parts to play.
const (
	asScenario = "@scenario"
	asHost     = "@host"
)

// A figure is a cost: lower is better.
type figure struct {
	Name  string
	Value float64
}

type result struct {
	Figures []figure
	// Faults are the rules of CSI that the binary broke.
	Faults []string
}

func main() {
	var err error
	switch {
	case len(os.Args) == 5 && os.Args[1] == asScenario:
		err = playScenario(os.Args[2], os.Args[3], os.Args[4])
	case len(os.Args) > 2 && os.Args[1] == asHost:
		err = playHost(os.Args[2:])
	default:
		err = compare()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "peer:", err)
		os.Exit(1)
	}
}

func compare() error {
	bin := flag.String("bin", "bin/pannier", "Pannier's binary")
	peer := flag.String("peer", "", "the binary to compare it with")
	flag.Parse()
	if *peer == "" || flag.NArg() > 0 {
		return errors.New("usage: peer [-bin PATH] -peer PATH")
	}
	if err := errors.Join(checkMachine(), locate(bin), locate(peer)); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "Figure\tPannier\tPeer\tPeer ÷ Pannier")
	for _, s := range scenarios {
		ours, err := isolate(ctx, s.name, *bin)
		if err != nil {
			return err
		}
		if len(ours.Faults) > 0 {
			return fmt.Errorf("%s broke rules in the %s: %q", *bin, s.name, ours.Faults)
		}
		theirs, err := isolate(ctx, s.name, *peer)
		if err != nil {
			return err
		}
		if len(theirs.Faults) > 0 {
			fmt.Fprintf(os.Stderr, "The peer broke %d rules, such as: %s\n", len(theirs.Faults), theirs.Faults[0])
		}
		for i, f := range ours.Figures {
			other := theirs.Figures[i].Value
			fmt.Fprintf(table, "%s: %s\t%.2f\t%.2f\t%.1f\n", s.name, f.Name, f.Value, other, other/f.Value)
		}
	}
	return table.Flush()
}

func checkMachine() error {
	const needs = "the comparison puts each agent in a network namespace, which needs root and iproute2"
	if os.Geteuid() != 0 {
		return errors.New(needs + ": this is not root")
	}
	if _, err := exec.LookPath("ip"); err != nil {
		return fmt.Errorf("%s: %w", needs, err)
	}
	return nil
}

func locate(program *string) (err error) {
	if *program, err = exec.LookPath(*program); err == nil {
		*program, err = filepath.Abs(*program)
	}
	return err
}

// isolate runs one scenario on one binary. It keeps the logs of a run that fails.
func isolate(ctx context.Context, name, binary string) (r result, err error) {
	fmt.Fprintf(os.Stderr, "Running the %s on %s\n", name, binary)
	dir, err := sandbox.TempDir()
	if err != nil {
		return r, err
	}
	if err := buildWorker(ctx, dir); err != nil {
		return r, errors.Join(err, os.RemoveAll(dir))
	}
	// The parent-death signal follows the thread that forked, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", asScenario, name, binary, dir)
	cmd.Env = append(os.Environ(), "NO_PROXY=*") // no proxy can be reached from there
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, namespaces()
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	output, err := cmd.Output()
	if err != nil {
		return r, fmt.Errorf("the %s on %s (logs are in %s): %w", name, binary, dir, err)
	}
	return r, errors.Join(json.Unmarshal(output, &r), sandbox.RemoveAll(dir))
}

func workerIn(dir string) string { return filepath.Join(dir, "bin", "worker") }

func buildWorker(ctx context.Context, dir string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", workerIn(dir), "github.com/pannier-io/pannier/e2e/worker")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the test task: %w\n%s", err, output)
	}
	return nil
}
