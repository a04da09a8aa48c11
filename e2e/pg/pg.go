// Package pg runs PostgreSQL's own programs against a server, for tests and benchmarks.
package pg

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const queryTimeout = time.Minute

// A Client uses the first of the addresses that answers.
type Client struct {
	// Programs is the folder of psql, pgbench and the server.
	Programs       string
	Addresses      []string
	Port, Password string
}

// Run returns all that the program printed.
func (c Client) Run(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(c.Programs, program), args...)
	cmd.Env = []string{"PGHOST=" + strings.Join(c.Addresses, ","), "PGPORT=" + c.Port, "PGUSER=postgres", "PGCONNECT_TIMEOUT=30"}
	if c.Password != "" {
		cmd.Env = append(cmd.Env, "PGPASSWORD="+c.Password, "PGCHANNELBINDING=require")
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// Query returns a line for each row, with spaces between the columns.
func (c Client) Query(ctx context.Context, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return c.Run(ctx, "psql", "--no-psqlrc", "--no-password", "--no-align", "--tuples-only", "--field-separator", " ", "--command", sql)
}

// ForExample returns a client for examples/postgres.nomad.hcl on a cluster on loopback. Its port is free, and below
// those that nodes and the kernel hand out, so nothing takes it while the server is down.
func ForExample(programs string) (c Client, err error) {
	c = Client{Programs: programs, Addresses: []string{"127.0.0.1"}, Password: "tusk-7c1e90"}
	for range 20 {
		c.Port = strconv.Itoa(16000 + rand.IntN(4000))
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(c.Addresses[0], c.Port)); err == nil {
			return c, listener.Close()
		}
	}
	return c, fmt.Errorf("find a free port: %w", err)
}

// RareSchedule keeps the example's own backups out of the way.
const RareSchedule = "17 3 29 2 *"

// RunExample returns the arguments of the command that submits the example.
func (c Client) RunExample(file string) []string {
	return []string{"job", "run", "-detach", "-var", "programs=" + c.Programs, "-var", "port=" + c.Port, "-var", "schedule=" + RareSchedule, file}
}

// SetPassword returns the arguments of the command that lets this client in.
func (c Client) SetPassword() []string {
	return []string{"alloc", "exec", "-job", "postgres", "psql", "-c", "ALTER USER postgres PASSWORD '" + c.Password + "'"}
}
