//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/pg"
	"github.com/pannier-io/pannier/internal/testenv"
)

const (
	postgresExample = "examples/postgres.nomad.hcl"
	// mibPerScale is the size of a hundred thousand of pgbench's accounts, with their index.
	mibPerScale = 15
	diskSize    = "64G"
)

// database is examples/postgres.nomad.hcl on a node.
type database struct {
	ctx     context.Context
	cluster *cluster.Cluster
	node    *cluster.Host
	client  pg.Client
	// folder is where new volumes are made.
	folder string
}

// databaseNeeds returns the folder of PostgreSQL's programs, or what the machine lacks.
func databaseNeeds() (programs string, err error) {
	if !testenv.IsRoot() || !testenv.HasLoopDevices() {
		return "", errors.New("needs root and loop devices")
	}
	for _, program := range []string{"restic", "rsync", "mkfs.xfs", "mkfs.btrfs"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", err
		}
	}
	if _, err := os.Stat(postgresExample); err != nil {
		return "", err
	}
	return testenv.FindPostgreSQL()
}

// measureDatabase makes those of the wanted measurements that run PostgreSQL.
func measureDatabase(ctx context.Context, o options) error {
	programs, err := databaseNeeds()
	if err != nil && len(o.ofDatabase) > 0 {
		return err
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "Backups and moves are not measured:", err)
		return nil
	}
	for _, m := range databaseMeasurements {
		if len(o.ofDatabase) == 0 || slices.Contains(o.ofDatabase, m.name) {
			if err := m.measure(ctx, o, programs); err != nil {
				return err
			}
		}
	}
	return nil
}

var databaseMeasurements = []struct {
	name, what string
	measure    func(ctx context.Context, o options, programs string) error
}{{"backups", "backups and restores", measureBackups}, {"moves", "moves", measureMoves}, {"rates", "pgbench on the nodes' disks", measureRates}}

// withDatabase gives use a cluster of one node, whose built-in plugin has a file system to itself. The job has yet to run.
func withDatabase(ctx context.Context, o options, programs, fileSystem string, use func(*database) error) error {
	client, err := pg.ForExample(programs)
	if err != nil {
		return err
	}
	return withLocalPlugin(ctx, o, func(c *cluster.Cluster) error {
		d := &database{ctx: ctx, cluster: c, node: c.AddClient("a"), client: client, folder: filepath.Join(c.Dir, "disk")}
		return inOrder(
			func() error { return d.makeFolder(d.folder, fileSystem) },
			func() error { return startLocalPlugins(ctx, o, c, filepath.Join(d.folder, "storage")) },
			d.apply(fmt.Sprintf("name = \"standard\"\nplugin_id = %q\ndefault = true\n", localPlugin), "volume", "class"),
			func() error { return use(d) },
		)
	})
}

// makeFolder gives it a new file system on a loop device, unless that is empty. Like a disk, the device has no cache of its own.
func (d *database) makeFolder(folder, fileSystem string) error {
	if fileSystem == "" {
		return os.Mkdir(folder, 0o755)
	}
	image := folder + ".img"
	return inOrder(
		d.program("truncate", "--size", diskSize, image), d.program("mkfs."+fileSystem, "-q", image), d.program("mount", "-o", "loop,X-mount.mkdir", image, folder),
		d.program("sh", "-c", `losetup --direct-io=on "$(findmnt --noheadings --output SOURCE "$0")"`, folder),
	)
}

func outputOf(cmd *exec.Cmd) (string, error) {
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, output)
	}
	return string(output), nil
}

func (d *database) program(name string, args ...string) func() error {
	return func() error { _, err := outputOf(exec.CommandContext(d.ctx, name, args...)); return err }
}

func (d *database) cli(args ...string) (string, error) {
	return outputOf(d.cluster.Command(d.ctx, args...))
}

func (d *database) step(args ...string) func() error {
	return func() error { _, err := d.cli(args...); return err }
}

func (d *database) apply(text string, subject ...string) func() error {
	return func() error {
		file := filepath.Join(d.cluster.Dir, "applied.hcl")
		return inOrder(func() error { return os.WriteFile(file, []byte(text), 0o600) }, d.step(append(subject, "apply", file)...))
	}
}

func (d *database) sql(statement string) func() error {
	return func() error { _, err := d.client.Query(d.ctx, statement); return err }
}

func (d *database) checkpoint() error { return d.sql("CHECKPOINT")() }

func (d *database) syncFolder() error { return d.program("sync", "--file-system", d.folder)() }

func (d *database) start() error {
	return inOrder(d.step(d.client.RunExample(postgresExample)...), func() error { return cluster.Await(d.ctx, "PostgreSQL", d.step(d.client.SetPassword()...)) })
}

// generate has pgbench make its tables with no log, which would be as large again.
func (d *database) generate(mib int) error {
	return inOrder(
		d.start, d.sql("ALTER SYSTEM SET wal_level = minimal"), d.sql("ALTER SYSTEM SET max_wal_senders = 0"), d.sql("ALTER SYSTEM SET archive_mode = off"),
		d.step("job", "stop", "postgres"), d.start,
		d.step("alloc", "exec", "-job", "postgres", "pgbench", "--initialize", "--init-steps=dtgp", "--quiet", fmt.Sprint("--scale=", (mib+mibPerScale-1)/mibPerScale)),
	)
}

// serverFolders returns where the running server's files are seen from here.
func (d *database) serverFolders() ([]string, error) {
	servers := d.node.Processes("postgres", "-c")
	if len(servers) == 0 {
		return nil, errors.New("the server's process is not found")
	}
	root := filepath.Join(filepath.Dir(d.node.AgentProc()), fmt.Sprint(servers[0]), "root")
	return []string{filepath.Join(root, "data"), filepath.Join(root, "log")}, nil
}

// transactions lists when each ran, in the order of their ends.
type transactions []span

func (all transactions) longest(during span) (longest time.Duration) {
	for _, t := range all {
		if t.to.After(during.from) && t.from.Before(during.to) {
			longest = max(longest, t.to.Sub(t.from))
		}
	}
	return longest
}

// withLoad runs pgbench beside the work, which has to stop the server: only then does pgbench write out the end of its log.
func (d *database) withLoad(work func() error) (all transactions, err error) {
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	prefix, ended := filepath.Join(d.cluster.Dir, "transactions"), make(chan error)
	go func() {
		_, err := d.client.Run(ctx, "pgbench", "--no-vacuum", "--client=4", "--rate=200", "--time=86400", "--random-seed=1", "--log", "--log-prefix="+prefix)
		ended <- err
	}()
	if err = work(); err != nil {
		cancel()
	}
	lastWords := <-ended
	logs, _ := filepath.Glob(prefix + ".*") // the pattern is valid
	if err != nil || len(logs) != 1 {
		return nil, errors.Join(err, lastWords)
	}
	text, err := os.ReadFile(logs[0])
	err = errors.Join(err, os.Remove(logs[0]))
	for line := range strings.Lines(string(text)) {
		// Its latency counts from when it was due, and its lag is how much later it began.
		var client, number, latency, script, second, micro, lag int64
		if _, err := fmt.Sscan(line, &client, &number, &latency, &script, &second, &micro, &lag); err != nil {
			return nil, fmt.Errorf("pgbench logged %q: %w", line, err)
		}
		end := time.Unix(second, micro*1000)
		all = append(all, span{end.Add(-time.Duration(latency-lag) * time.Microsecond), end})
	}
	if len(all) == 0 {
		return nil, errors.Join(errors.New("pgbench committed nothing"), err, lastWords)
	}
	return all, err
}
