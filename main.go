// Pannier is a cluster scheduler that moves CSI volumes with their workloads.
// This one program is its server, its node agent and its command line.
package main

import (
	"context"
	"os"

	"github.com/pannier-io/pannier/command"
)

func main() {
	env := command.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Environ: os.Environ()}
	os.Exit(command.Run(context.Background(), env, os.Args[1:]))
}
