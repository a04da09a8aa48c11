package process

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

type driver struct {
	name     string
	isolated bool
	config   drivers.Config
}

// NewExec returns the exec driver.
func NewExec(config drivers.Config) drivers.Driver {
	return &driver{name: driverconfig.DriverExec, isolated: true, config: config}
}

// NewRawExec returns the raw_exec driver. Turned off, it still adopts.
func NewRawExec(config drivers.Config) drivers.Driver {
	return &driver{name: driverconfig.DriverRawExec, config: config}
}

func (d *driver) Capabilities() drivers.Capabilities {
	return drivers.Capabilities{Isolated: d.isolated}
}

func (d *driver) usable() error {
	switch {
	case d.isolated:
		return canIsolate()
	case !d.config.RawExec:
		return errs.Errorf(errs.Denied, `raw_exec is off: set plugin "raw_exec" { config { enabled = true } } in the agent's file`)
	}
	return canSupervise()
}

func (d *driver) Fingerprint(context.Context) drivers.Fingerprint {
	if err := d.usable(); err != nil {
		return drivers.Fingerprint{Description: err.Error()}
	}
	var lacks []string
	if err := canLimit(); err != nil {
		lacks = append(lacks, "CPU and memory are not limited: "+err.Error())
	}
	if d.isolated && !canChangeUser() {
		lacks = append(lacks, "tasks run as the agent's user, since its user namespace has no other")
	}
	return drivers.Fingerprint{
		Detected: true, Healthy: true,
		Description: cmp.Or(strings.Join(lacks, "; "), "Healthy"),
		Attributes:  map[string]string{"driver." + d.name: "1"},
	}
}

func (d *driver) Prepare(ctx context.Context, spec *drivers.TaskSpec) (drivers.Task, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	process, err := d.describe(spec)
	if err != nil {
		return nil, err
	}
	return d.spawn(ctx, spec, process)
}

func (d *driver) spawn(ctx context.Context, spec *drivers.TaskSpec, process *supervisor.Process) (_ drivers.Task, err error) {
	if err := newTask(supervised.At(spec.StateDir), spec.StateDir).Clear(ctx); err != nil {
		return nil, err
	}
	if err := giveSecrets(spec.Dirs.Secrets, process.User); err != nil {
		return nil, err
	}
	if err := addNetworkFiles(process.Sandbox, spec); err != nil {
		return nil, err
	}
	group := cgroup{spec.StateDir}
	if process.Cgroup, err = group.create(spec.Limits); err != nil {
		return nil, errors.Join(err, group.remove(ctx))
	}
	options := supervised.Options{
		Role: supervisor.RoleProcess, Workload: process, KillSignal: syscall.SIGINT,
		Sandboxed: d.isolated, OwnHostname: d.isolated && spec.Network.Hostname != "", Network: spec.Network.Namespace,
	}
	if spec.Leased || !d.isolated {
		options.Guard = supervisor.RoleGuard
	}
	run, err := supervised.Spawn(ctx, spec, options)
	if err != nil {
		return nil, errors.Join(err, group.remove(context.WithoutCancel(ctx)))
	}
	t := newTask(run, spec.StateDir)
	t.mounts = inMountOrder(spec.Mounts)
	var targets []string
	for _, mount := range t.mounts {
		targets = append(targets, mount.Target)
	}
	t.Nested = supervised.NestedMounts(t.mounts, targets)
	return t, nil
}

func (d *driver) describe(spec *drivers.TaskSpec) (*supervisor.Process, error) {
	config, err := driverconfig.DecodeProcess(spec.Config)
	if err != nil {
		return nil, errs.Errorf(errs.Invalid, "%v", err)
	}
	process := &supervisor.Process{
		Command: config.Command, Args: config.Args, Env: supervised.Environ(spec),
		TaskDir: spec.Dirs.Task, LocalDir: spec.Dirs.Local,
	}
	if d.isolated {
		process.TaskDir, process.LocalDir = "/", drivers.LocalPath
		if process.Sandbox, err = newSandbox(d.config, spec); err != nil {
			return nil, err
		}
		process.User, err = execUser(spec.User)
	} else if len(spec.Mounts) > 0 {
		err = errs.Errorf(errs.Invalid, "raw_exec cannot mount a volume at %s: use exec or docker", spec.Mounts[0].Target)
	} else {
		process.User, err = rawExecUser(spec.User)
	}
	process.WorkDir = cmp.Or(config.WorkDir, process.TaskDir)
	return process, err
}

// giveSecrets leaves the folder to the task's user alone. A nil user is the agent's.
func giveSecrets(dir string, user *syscall.Credential) error {
	if err := os.Chmod(dir, 0o700); err != nil || user == nil {
		return err
	}
	return os.Chown(dir, int(user.Uid), int(user.Gid))
}

func (d *driver) Adopt(_ context.Context, stateDir string) (drivers.Task, error) {
	run, err := supervised.Adopt(stateDir)
	if err != nil {
		return nil, err
	}
	return newTask(run, stateDir), nil
}

type task struct {
	*supervised.Run
	group  cgroup
	mounts []drivers.Mount
}

func newTask(run *supervised.Run, stateDir string) *task {
	t := &task{Run: run, group: cgroup{stateDir}}
	run.Remove, run.KillTask = t.group.remove, t.group.kill
	return t
}

func (t *task) Launch(ctx context.Context, deadline drivers.BootTime) error {
	var trees []*os.File
	for _, mount := range t.mounts {
		tree, err := supervised.CloneTree(mount.Source, mount.SubPath, !mount.ReadOnly)
		if err != nil {
			supervised.CloseAll(trees)
			return t.Abandon(ctx, err)
		}
		trees = append(trees, tree)
	}
	return t.Run.Launch(ctx, deadline, trees)
}

func (t *task) Wait(ctx context.Context) (drivers.Exit, error) {
	exit, err := t.Run.Wait(ctx)
	switch {
	case err != nil:
	case exit.Lost:
		err = t.group.empty(ctx)
	case exit.Code == 128+int(syscall.SIGKILL):
		exit.OOMKilled = t.group.ranOutOfMemory()
	}
	if err == nil {
		_ = t.UnmountNested() // Destroy tries again, and says why not
	}
	return exit, err
}
