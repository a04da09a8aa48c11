//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pannier-io/pannier/internal/sandbox"
)

const (
	resticPassword = "only-for-the-benchmark"
	// quietTime is how long the load is watched with nothing else going on.
	quietTime = 3 * time.Second
	// resticIncomplete is restic's exit status if a file has gone while it read the others.
	resticIncomplete = 3
)

// measureBackups backs a database up and restores it, on a folder of each file system, beside bare restic.
func measureBackups(ctx context.Context, o options, programs string) (err error) {
	repositories, err := sandbox.TempDir()
	if err != nil {
		return err
	}
	var results table
	defer func() {
		results.print(os.Stdout)
		err = errors.Join(err, sandbox.RemoveAll(repositories))
	}()
	var seed *backupRun
	for _, fileSystem := range o.folders {
		results.addColumn("backups on " + fileSystem)
		run := &backupRun{results: &results, ours: filepath.Join(repositories, fileSystem), bare: filepath.Join(repositories, "bare-"+fileSystem)}
		if err := withDatabase(ctx, o, programs, fileSystem, func(d *database) error {
			run.database = d
			return inOrder(func() error { return run.prepare(seed, o.databaseMiB) }, run.underLoad, run.unchanged)
		}); err != nil {
			return err
		}
		seed = run
	}
	return nil
}

// backupRun is the measurement on one folder. Pannier and bare restic each have a repository that starts empty.
type backupRun struct {
	*database
	results    *table
	ours, bare string
	// backup is the newest that Pannier has taken.
	backup string
}

// prepare takes the database from an earlier run's backup if there is one, which is quicker than pgbench.
func (r *backupRun) prepare(seed *backupRun, mib int) error {
	fill := func() error { return r.generate(mib) }
	if seed != nil {
		fill = func() error {
			return inOrder(r.applyRepository("seed", seed.ours), r.step("backup", "restore", "-yes", "-repository", "seed", seed.backup), r.start)
		}
	}
	return inOrder(r.restic(r.ours, "init"), r.restic(r.bare, "init"), r.applyRepository("offsite", r.ours), fill, r.checkpoint)
}

func (d *database) applyRepository(name, folder string) func() error {
	return d.apply(fmt.Sprintf("name = %q\nurl = %q\npassword = %q\n", name, folder, resticPassword), "backup", "repository")
}

func (r *backupRun) restic(repository string, args ...string) func() error {
	return func() error {
		cmd := exec.CommandContext(r.ctx, "restic", append([]string{"--no-cache", "--quiet", "--repo", repository}, args...)...)
		cmd.Env = []string{"RESTIC_PASSWORD=" + resticPassword}
		if output, err := cmd.CombinedOutput(); err != nil && cmd.ProcessState.ExitCode() != resticIncomplete {
			return fmt.Errorf("restic %s: %w: %s", args[0], err, output)
		}
		return nil
	}
}

func (r *backupRun) backUp() error {
	said, err := r.cli("backup", "create", "-job", "postgres")
	if err == nil {
		fmt.Fprint(os.Stderr, said)
		words := strings.Fields(said)
		r.backup = words[len(words)-1]
	}
	return err
}

// span is when a step ran.
type span struct{ from, to time.Time }

func (s span) seconds() float64 { return s.to.Sub(s.from).Seconds() }

// timed first writes out what earlier steps have left in the cache, and lets the machine settle, so that no step pays for another.
func (r *backupRun) timed(s *span, steps ...func() error) func() error {
	return func() error {
		if err := r.syncFolder(); err != nil {
			return err
		}
		pause(r.ctx, quietTime)
		s.from = time.Now()
		err := inOrder(steps...)
		s.to = time.Now()
		return err
	}
}

func (r *backupRun) underLoad() error {
	data, err := r.serverFolders()
	if err != nil {
		return err
	}
	rescue := filepath.Join(r.folder, "rescue")
	var quiet, bareBackup, coldBackup, backup, bareRestore, restore span
	log, err := r.withLoad(func() error {
		return inOrder(
			r.timed(&quiet, func() error { pause(r.ctx, quietTime); return r.ctx.Err() }),
			r.timed(&bareBackup, r.restic(r.bare, append([]string{"backup"}, data...)...)),
			r.restic(r.bare+"-cold", "init"), r.syncFolder, r.evict(append(data, r.folder)),
			r.timed(&coldBackup, r.restic(r.bare+"-cold", append([]string{"backup"}, data...)...)),
			r.timed(&backup, r.backUp),
			r.timed(&bareRestore, r.restic(r.bare, "restore", "latest", "--target", rescue), r.syncFolder),
			r.timed(&restore, func() error { return r.step("backup", "restore", "-yes", r.backup)() }),
		)
	})
	if err != nil {
		return err
	}
	if last := log[len(log)-1].to; last.Before(restore.from) {
		return fmt.Errorf("the load ended %s before the restore began", restore.from.Sub(last))
	}
	r.results.set("data and log, MiB", float64(folderSize(rescue)>>20))
	r.results.set("longest transaction with no backup, ms", ms(log.longest(quiet)))
	r.results.set("the same during bare restic's backup", ms(log.longest(bareBackup)))
	r.results.set("the same during Pannier's", ms(log.longest(backup)))
	r.setPair("backup", bareBackup, backup)
	r.results.set("backup by bare restic from a cold cache, s", coldBackup.seconds())
	r.results.set("Pannier's over that", backup.seconds()/coldBackup.seconds())
	r.setPair("restore", bareRestore, restore)
	return nil
}

// evict takes the folders' files out of the kernel's cache. No snapshot's are ever in it.
func (r *backupRun) evict(folders []string) func() error {
	return r.program("find", append(folders, "-ignore_readdir_race", "-type", "f", "-size", "+1M", "-exec", "dd", "if={}", "iflag=nocache", "count=0", "status=none", ";")...)
}

func (r *backupRun) setPair(what string, bare, ours span) {
	r.results.set(what+" by bare restic, s", bare.seconds())
	r.results.set(what+" by Pannier, s", ours.seconds())
	r.results.set(what+", ratio", ours.seconds()/bare.seconds())
}

// unchanged backs up twice with the server stopped, and weighs the repository.
func (r *backupRun) unchanged() error {
	var sizes [2]int64
	err := r.step("job", "stop", "postgres")()
	for i := 0; i < len(sizes) && err == nil; i++ {
		err = r.backUp()
		sizes[i] = folderSize(r.ours)
	}
	if err == nil {
		r.results.set("the repository's growth by a backup of unchanged data, %", 100*float64(sizes[1]-sizes[0])/float64(sizes[0]))
	}
	return err
}
