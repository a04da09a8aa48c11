//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/pg"
)

const (
	// A move on btrfs is measured at -database and at a tenth of that, and one elsewhere at movedMiB for each 2048 of it.
	movedMiB = 750
	// warmUp lets the load spread its changes, and the new tables grow old, before a move begins.
	warmUp = 10 * time.Second
	// rateMiB is the database whose rate is measured, rateRuns times for rateSeconds on each kind of volume.
	rateMiB, rateRuns, rateSeconds = 150, 5, 8
	// rsyncVanished is rsync's exit status if a file has gone while it read the others.
	rsyncVanished = 24
)

// measureMoves moves a database under load from one node's disk to another's.
func measureMoves(ctx context.Context, o options, programs string) error {
	var results table
	defer results.print(os.Stdout)
	for _, run := range []struct {
		fileSystem string
		mib        int
	}{{"btrfs", o.databaseMiB / 10}, {"btrfs", o.databaseMiB}, {"", o.databaseMiB * movedMiB / 2048}} {
		results.addColumn(fmt.Sprint(run.mib, " MiB on ", cmp.Or(run.fileSystem, "the machine's disk")))
		err := withOwnDisks(ctx, o, programs, run.fileSystem, func(d *database) error {
			return inOrder(func() error { return d.generate(run.mib) }, d.checkpoint, func() error { return d.measureMove(&results) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// withOwnDisks gives use a cluster of the nodes a and b, of which only a takes work. Each has a file system to itself, unless that is empty.
func withOwnDisks(ctx context.Context, o options, programs, fileSystem string, use func(*database) error) error {
	client, err := pg.ForExample(programs)
	if err != nil {
		return err
	}
	disk := func(h *cluster.Host) string { return h.Dir + "-disk" }
	config := func(h *cluster.Host) string {
		return fmt.Sprintf("client {\n disk {\n dir = %q\n }\n}", filepath.Join(disk(h), "storage"))
	}
	return withCluster(ctx, o, config, func(c *cluster.Cluster) error {
		d := &database{ctx: ctx, cluster: c, node: c.AddClient("a"), client: client}
		other := c.AddClient("b")
		d.folder = disk(other)
		for _, h := range []*cluster.Host{d.node, other} {
			if err := d.makeFolder(disk(h), fileSystem); err != nil {
				return err
			}
		}
		return inOrder(
			func() error { return c.Start(ctx) }, func() error { return c.AwaitPlugin(ctx, "disk", 2, 2) },
			d.applyRepository("offsite", filepath.Join(c.Dir, "repository")), d.step("node", "eligibility", "-disable", "b"), func() error { return use(d) },
		)
	})
}

func (d *database) measureMove(results *table) error {
	data, err := d.serverFolders()
	if err != nil {
		return err
	}
	byHand, began := filepath.Join(d.folder, "by-hand"), time.Now()
	rsync := exec.CommandContext(d.ctx, "rsync", append(append([]string{"--archive", "--hard-links", "--acls", "--xattrs"}, data...), byHand)...)
	if _, err := outputOf(rsync); err != nil && rsync.ProcessState.ExitCode() != rsyncVanished {
		return err
	}
	if err := d.syncFolder(); err != nil {
		return err
	}
	copying := time.Since(began)
	restart, _, err := d.downtimeOf(func() error {
		return inOrder(d.step("job", "stop", "postgres"), d.step(d.client.RunExample(postgresExample)...))
	})
	if err != nil {
		return err
	}
	results.set("data and log, MiB", float64(folderSize(byHand)>>20))
	if err := inOrder(func() error { return os.RemoveAll(byHand) }, d.syncFolder, d.step("node", "eligibility", "-enable", "b")); err != nil {
		return err
	}
	downtime, took, err := d.downtimeOf(func() error {
		said, err := d.cli("volume", "move", "-node", "b", "postgres-data")
		fmt.Fprint(os.Stderr, said)
		return err
	})
	results.set("downtime of a move, s", downtime.Seconds())
	results.set("the whole move, s", took.Seconds())
	results.set("downtime of stop, rsync and start, s", (restart + copying).Seconds())
	results.set("of which stop and start, s", restart.Seconds())
	return err
}

// downtimeOf runs work that replaces the server, under load. The downtime is from the old server's last commit to the new one's first.
func (d *database) downtimeOf(work func() error) (downtime, took time.Duration, _ error) {
	var back time.Time
	log, err := d.withLoad(func() error {
		pause(d.ctx, warmUp)
		began := time.Now()
		err := work()
		if took = time.Since(began); err != nil {
			return err
		}
		back, err = d.firstCommit()
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	return back.Sub(log[len(log)-1].to), took, nil
}

// firstCommit waits for the port before it runs psql, whose start would take the server's processors.
func (d *database) firstCommit() (time.Time, error) {
	ctx, cancel := context.WithTimeout(d.ctx, time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; pause(ctx, 5*time.Millisecond) {
		if conn, err := net.Dial("tcp", net.JoinHostPort(d.client.Addresses[0], d.client.Port)); err == nil && conn.Close() == nil && d.sql("UPDATE pgbench_branches SET bbalance = bbalance WHERE bid = 1")() == nil {
			return time.Now(), nil
		}
	}
	return time.Time{}, errors.New("the new server commits nothing")
}

// measureRates compares pgbench on a node's disk with pgbench in a plain directory of the same folder.
func measureRates(ctx context.Context, o options, programs string) error {
	var results table
	defer results.print(os.Stdout)
	for _, fileSystem := range []string{"btrfs", ""} {
		results.addColumn("pgbench on " + cmp.Or(fileSystem, "the machine's disk"))
		// The two take turns, as the machine's speed drifts by more than they differ.
		var rates [2][]float64
		for run := range 2 * rateRuns {
			parameters := [2]string{`kind = "directory"`, ""}[run%2]
			err := withOwnDisks(ctx, o, programs, fileSystem, func(d *database) error {
				rate, err := d.rateWith(parameters)
				rates[run%2] = append(rates[run%2], rate)
				return err
			})
			if err != nil {
				return err
			}
		}
		bare, ours := slices.Sorted(slices.Values(rates[0]))[rateRuns/2], slices.Sorted(slices.Values(rates[1]))[rateRuns/2]
		results.set("transactions a second in a plain directory", bare)
		results.set("on a volume", ours)
		results.set("ratio", ours/bare)
	}
	return nil
}

var saysRate = regexp.MustCompile(`tps = ([0-9.]+)`)

// rateWith runs pgbench once, on new volumes of a class with those parameters.
func (d *database) rateWith(parameters string) (float64, error) {
	class := d.apply(fmt.Sprintf("name = \"standard\"\nplugin_id = \"disk\"\ndefault = true\nparameters {\n%s\n}\n", parameters), "volume", "class")
	if err := inOrder(class, func() error { return d.generate(rateMiB) }, d.checkpoint); err != nil {
		return 0, err
	}
	said, err := d.client.Run(d.ctx, "pgbench", "--no-vacuum", "--client=4", fmt.Sprint("--time=", rateSeconds))
	match := saysRate.FindStringSubmatch(said)
	if match == nil {
		return 0, errors.Join(err, fmt.Errorf("pgbench says %q", said))
	}
	return strconv.ParseFloat(match[1], 64)
}
