//go:build linux

package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
)

// Each of these names both a job and its volume. The first is the plugin's, and the second is on a node's own disk.
const diary, ledger = "diary", "ledger"

//go:embed *.hcl
var files embed.FS

type demo struct {
	*cluster.Cluster
	ctx          context.Context
	binary       string
	a, b         *cluster.Host
	first, other *cluster.Host // where the task starts, and where it goes
	killed       *cluster.Host
}

func (d *demo) play() error {
	for _, step := range []struct {
		title string
		do    func() error
	}{
		{"Start three servers and two clients", d.start},
		{"Run the built-in storage plugin on both clients", d.runPlugin},
		{"Create a volume", func() error { return d.cli("volume", "create", "volume.hcl") }},
		{"Run a task that writes to it", d.runTask},
		{"Drain its node, and kill the leader in mid-release", d.drain},
		{"Elect a new leader", d.elect},
		{"Finish the release, and read the data on the other node", d.readBack},
		{"Restart the old leader", func() error { return d.killed.PowerOn() }},
		{"Run a task on a node's own disk, and move its data to the other node's", d.move},
	} {
		if err := d.step(step.title, step.do); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) step(title string, do func() error) error {
	fmt.Printf("\n==> %s\n", title)
	began := time.Now()
	if err := do(); err != nil {
		return err
	}
	say("done in %v", time.Since(began).Round(time.Millisecond))
	return nil
}

func say(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		fmt.Println("   ", strings.TrimSuffix(line, "\n"))
	}
}

func (d *demo) cli(args ...string) error {
	say("$ pannier %s", strings.Join(args, " "))
	cmd := d.Command(d.ctx, args...)
	cmd.Dir = filepath.Join(d.Dir, "files")
	output, err := cmd.CombinedOutput()
	say("%s", output)
	return err
}

func (d *demo) start() error {
	if err := errors.Join(os.CopyFS(filepath.Join(d.Dir, "files"), files), d.Start(d.ctx)); err != nil {
		return err
	}
	say("Dashboard: %s/ui", d.a.URL())
	return d.cli("server", "members")
}

func (d *demo) runPlugin() error {
	if err := d.cli("job", "run", "-var", "binary="+d.binary, "-var", "folder="+filepath.Join(d.Dir, "storage"), "plugin.nomad.hcl"); err != nil {
		return err
	}
	return d.AwaitPlugin(d.ctx, "local", 2, 2)
}

func (d *demo) runTask() error {
	if err := d.cli("job", "run", "job.nomad.hcl"); err != nil {
		return err
	}
	allocs, _, err := d.API().JobAllocs(d.ctx, diary, api.Query{})
	if err != nil {
		return err
	}
	d.first, d.other = d.a, d.b
	if len(allocs) > 0 && allocs[0].NodeName == d.b.Name {
		d.first, d.other = d.b, d.a
	}
	return d.showFile(diary, d.first, d.first)
}

// showFile waits for the job's task on a node to print what each of the authors wrote.
func (d *demo) showFile(job string, on *cluster.Host, authors ...*cluster.Host) error {
	var alloc string
	err := cluster.Await(d.ctx, "the task on "+on.Name+" to read the "+job, func() error {
		allocs, _, err := d.API().JobAllocs(d.ctx, job, api.Query{})
		i := slices.IndexFunc(allocs, func(a *api.AllocStub) bool { return a.NodeName == on.Name && a.ClientStatus == "running" })
		if i < 0 {
			return errors.Join(err, errors.New("it is not running"))
		}
		alloc = allocs[i].ID
		var output strings.Builder
		err = d.API().Logs(d.ctx, alloc, api.LogQuery{Task: "write"}, &output)
		for _, author := range authors {
			if !strings.Contains(output.String(), "written on node "+author.Name) {
				return errors.Join(err, fmt.Errorf("it printed %q", &output))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.cli("alloc", "logs", alloc[:8])
}

// drain stops the leader between two checkpoints, which are only a moment apart.
func (d *demo) drain() error {
	leader, err := d.AwaitLeader(d.ctx)
	if err != nil {
		return err
	}
	leader.CutOffWhen(func() bool {
		v, _, err := leader.API().Volume(d.ctx, diary, api.Query{Stale: true})
		return err == nil && slices.ContainsFunc(v.Claims, func(c *api.Claim) bool { return c.State == "node-detached" })
	})
	drain := api.DrainRequest{DrainSpec: &api.DrainSpec{Deadline: time.Hour, IgnoreSystemJobs: true}}
	if _, err := leader.API().DrainNode(d.ctx, d.first.NodeID(), drain); err != nil {
		return err
	}
	say("Draining node %s", d.first.Name)
	err = cluster.Await(d.ctx, "the node to unmount", func() error {
		if !leader.IsCutOff() {
			return errors.New("it has not")
		}
		return nil
	})
	if err != nil {
		return err
	}
	leader.PowerOff()
	leader.Reconnect()
	d.killed = leader
	say("Node %s has unmounted, but the volume is still attached to it", d.first.Name)
	say("Killed the leader, %s, with SIGKILL", leader.Name)
	return nil
}

func (d *demo) elect() error {
	leader, err := d.AwaitLeader(d.ctx)
	if err == nil {
		say("%s is the leader", leader.Name)
	}
	return err
}

func (d *demo) readBack() error {
	if err := d.showFile(diary, d.other, d.first, d.other); err != nil {
		return err
	}
	return d.cli("volume", "explain", diary)
}

func (d *demo) move() error {
	if _, err := exec.LookPath("rsync"); err != nil {
		say("Skipped: a move needs rsync, which is not installed")
		return nil
	}
	if err := d.cli("job", "run", "ledger.nomad.hcl"); err != nil {
		return err
	}
	if err := d.showFile(ledger, d.other, d.other); err != nil {
		return err
	}
	for _, command := range [][]string{{"node", "drain", "-disable", d.first.Name}, {"volume", "move", "-node", d.first.Name, ledger}} {
		if err := d.cli(command...); err != nil {
			return err
		}
	}
	return d.showFile(ledger, d.first, d.other, d.first)
}
