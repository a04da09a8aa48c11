package client

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/structs/errs"
)

// fakeDriver keeps its runs in the world, so that they outlive a client.
type fakeDriver struct {
	world    *world
	isolated bool
}

func (d fakeDriver) Capabilities() drivers.Capabilities {
	return drivers.Capabilities{Isolated: d.isolated}
}

func (fakeDriver) Fingerprint(context.Context) drivers.Fingerprint {
	return drivers.Fingerprint{Detected: true, Healthy: true, Attributes: map[string]string{"driver.fake": "1"}}
}

func (d fakeDriver) Prepare(_ context.Context, spec *drivers.TaskSpec) (run drivers.Task, err error) {
	if err := os.MkdirAll(spec.StateDir, 0o700); err != nil {
		return nil, err
	}
	w := d.world
	w.Change(func() {
		if old := w.runs[spec.StateDir]; old != nil && old.exit != nil && old.exit.LeaseExpired {
			err = drivers.ErrLeaseExpired
		} else if err = w.prepareError; err == nil {
			w.runs[spec.StateDir] = &fakeRun{world: w, spec: spec, name: spec.AllocID + "/" + spec.Name}
			run = w.runs[spec.StateDir]
		}
	})
	return run, err
}

func (d fakeDriver) Adopt(_ context.Context, stateDir string) (drivers.Task, error) {
	d.world.Lock()
	defer d.world.Unlock()
	if run := d.world.runs[stateDir]; run != nil && !run.started.IsZero() && !run.destroyed && exists(stateDir) {
		return run, nil
	}
	return nil, drivers.ErrNoTask
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (d fakeDriver) Strays(drivers.Folders) (strays []drivers.Stray, _ error) {
	d.world.Lock()
	defer d.world.Unlock()
	for stateDir, run := range d.world.runs {
		if run.runningLocked() && !exists(stateDir) {
			strays = append(strays, drivers.Stray{AllocID: run.spec.AllocID, Task: filepath.Base(stateDir)})
		}
	}
	return strays, nil
}

// KillStray waits for a stubborn task, as for one that is stuck in the kernel.
func (d fakeDriver) KillStray(ctx context.Context, folders drivers.Folders, stray drivers.Stray) error {
	w := d.world
	var run *fakeRun
	w.Change(func() {
		run = w.runs[folders.StateDir(stray)]
		run.stopping = true
	})
	if err := w.Await(ctx, func() bool { return !w.stubborn[run.name] }); err != nil {
		return err
	}
	return run.Destroy(ctx)
}

// fakeRun is a supervisor and its task. The world's lock guards it.
type fakeRun struct {
	world *world
	spec  *drivers.TaskSpec
	name  string

	started  time.Time
	deadline drivers.BootTime
	lease    *time.Timer
	renewals int
	stopping bool
	// A frozen supervisor answers nothing, and keeps no lease.
	frozen    bool
	exit      *drivers.Exit
	destroyed bool
	// busy is how many more times Destroy is refused.
	busy      int
	endPlugin func()
	// paused is the ID of the pause that it is in.
	paused string
	// holdsCut leaves a cut of the lease unanswered.
	holdsCut bool
}

func (r *fakeRun) Launch(ctx context.Context, deadline drivers.BootTime) (err error) {
	w := r.world
	w.Change(func() {
		if deadline != 0 && deadline <= drivers.Now() {
			err = drivers.ErrLeaseExpired
			return
		}
		for _, mount := range r.spec.Mounts {
			if strings.Contains(mount.Source, "per-alloc") && w.mounted[mount.Source] != mounts.Live {
				w.t.Errorf("%s started on the bare folder %s", r.name, mount.Source)
			}
		}
		r.started, r.deadline = time.Now(), deadline
		if deadline != 0 {
			r.lease = time.AfterFunc(time.Duration(deadline-drivers.Now()), func() {
				w.Change(func() { r.endLocked(drivers.Exit{Code: 137, LeaseExpired: true}) })
			})
		}
		if r.spec.Plugin && !w.pluginIsMute {
			r.endPlugin = w.servePlugin(strings.TrimPrefix(r.spec.Env["CSI_ENDPOINT"], "unix://"))
		}
		w.journal = append(w.journal, "start "+r.name)
	})
	_ = w.Await(ctx, func() bool { return !w.holdsLaunches }) // the task runs either way
	return err
}

func (r *fakeRun) runningLocked() bool { return !r.started.IsZero() && r.exit == nil }

func (r *fakeRun) endLocked(exit drivers.Exit) {
	if !r.runningLocked() {
		return
	}
	r.exit = &exit
	r.world.journal = append(r.world.journal, "exit "+r.name)
	if r.lease != nil {
		r.lease.Stop()
	}
	if r.endPlugin != nil {
		r.endPlugin()
	}
}

func (r *fakeRun) StartedAt() time.Time {
	r.world.Lock()
	defer r.world.Unlock()
	return r.started
}

func (r *fakeRun) Exited() (drivers.Exit, bool) {
	r.world.Lock()
	defer r.world.Unlock()
	if r.exit == nil {
		return drivers.Exit{}, false
	}
	return *r.exit, true
}

func (r *fakeRun) Wait(ctx context.Context) (drivers.Exit, error) {
	if err := r.world.Await(ctx, func() bool { return r.exit != nil }); err != nil {
		return drivers.Exit{}, err
	}
	return *r.exit, nil
}

func (r *fakeRun) thawed(ctx context.Context) error {
	return r.world.Await(ctx, func() bool { return !r.frozen || r.exit != nil })
}

func (r *fakeRun) Stop(ctx context.Context) error {
	if err := r.thawed(ctx); err != nil {
		return err
	}
	r.world.Change(func() {
		if r.stopping = true; !r.world.stubborn[r.name] {
			r.endLocked(drivers.Exit{Code: 130, Signal: 2})
		}
	})
	return nil
}

// Kill leaves a stubborn task, which stands for one that is stuck in the kernel.
func (r *fakeRun) Kill(context.Context) error {
	r.world.Change(func() {
		if !r.world.stubborn[r.name] {
			r.endLocked(drivers.Exit{Code: -1, Lost: true})
		}
	})
	return nil
}

func (r *fakeRun) Signal(_ context.Context, signal string) error {
	r.world.Change(func() { r.world.journal = append(r.world.journal, signal+" "+r.name) })
	return nil
}

// Exec echoes the command, and exits with the number of its words.
func (r *fakeRun) Exec(ctx context.Context, spec drivers.ExecSpec) (int, error) {
	if spec.Command[0] == "note" {
		return r.note(ctx, spec)
	}
	_, err := io.WriteString(spec.Stdout, r.name+": "+strings.Join(spec.Command, " "))
	return len(spec.Command), err
}

func (r *fakeRun) CutLease(ctx context.Context, deadline drivers.BootTime) error {
	if err := errors.Join(r.thawed(ctx), r.world.Await(ctx, func() bool { return !r.holdsCut })); err != nil {
		return err
	}
	r.world.Change(func() {
		if r.exit == nil && r.lease != nil && deadline < r.deadline {
			r.deadline = deadline
			r.lease.Reset(time.Duration(deadline - drivers.Now()))
		}
	})
	return nil
}

func (r *fakeRun) RenewLease(ctx context.Context, deadline drivers.BootTime) (err error) {
	if err := r.thawed(ctx); err != nil {
		return err
	}
	r.world.Change(func() {
		switch {
		case r.exit != nil && r.exit.LeaseExpired:
			err = drivers.ErrLeaseExpired
		case r.exit == nil && r.lease != nil && deadline > r.deadline:
			r.deadline = deadline
			r.renewals++
			r.lease.Reset(time.Duration(deadline - drivers.Now()))
		}
	})
	return err
}

func (r *fakeRun) Destroy(context.Context) (err error) {
	r.world.Change(func() {
		if r.busy > 0 {
			r.busy, err = r.busy-1, errs.Errorf(errs.Busy, "a mount is in use")
			return
		}
		r.endLocked(drivers.Exit{Code: 137, Signal: 9})
		r.destroyed = true
	})
	return err
}
