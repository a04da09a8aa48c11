//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/internal/sandbox"
)

func main() {
	cluster.RunIfHost()
	binary := flag.String("bin", "bin/pannier", "the binary to run")
	keep := flag.Bool("keep", false, "keep the cluster up until Ctrl-C")
	flag.Parse()
	if err := run(*binary, *keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(binary string, keep bool) error {
	if err := sandbox.Enter(); err != nil {
		return err
	}
	// The signals stay caught to the end, so that a second Ctrl-C cannot cut the clean-up short.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // nor can a pager that has quit
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	c, err := cluster.New(cluster.Options{Binary: binary, Servers: 3, Proxied: true, Config: ownDisk})
	if err != nil {
		return err
	}
	d := &demo{Cluster: c, ctx: ctx, binary: binary, a: c.AddClient("a"), b: c.AddClient("b")}
	switch err = d.play(); {
	case ctx.Err() != nil:
		err = nil
	case err != nil:
		c.WriteLogTails(os.Stderr, 10)
	case keep:
		fmt.Printf("\nThe cluster stays up until Ctrl-C.\n  Dashboard:  %s/ui\n  CLI:        export PANNIER_ADDR=%[1]s\n", c.Server().URL())
		<-ctx.Done()
	}
	err = errors.Join(err, d.step("Clean up", c.Close))
	if err == nil && ctx.Err() == nil {
		fmt.Println("\nTo keep the cluster up and look around: make demo KEEP=1")
	}
	return err
}

func ownDisk(h *cluster.Host) string {
	if h.IsServer {
		return ""
	}
	return fmt.Sprintf("client {\n disk {\n dir = %q\n }\n}", h.Dir+"-disk")
}
