package process

import (
	"context"
	"encoding/json"
	"os/user"
	"path/filepath"

	"github.com/pannier-io/pannier/client/copier"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/internal/transfer"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// copierDriver is exec for one program, which keeps root's rights in its sandbox.
type copierDriver struct{ exec *driver }

// NewCopier returns the driver of copiers. Of the config it heeds only what is hidden.
func NewCopier(config drivers.Config) drivers.Driver {
	return copierDriver{&driver{name: workload.DriverCopier, isolated: true, config: drivers.Config{Hidden: config.Hidden}}}
}

func (d copierDriver) Capabilities() drivers.Capabilities { return d.exec.Capabilities() }

func (d copierDriver) Fingerprint(context.Context) drivers.Fingerprint {
	if canIsolate() != nil {
		return drivers.Fingerprint{Description: "it needs Linux 5.14, and an agent that may mount"}
	}
	found := map[string]string{}
	if program, err := restic.Find(); err == nil {
		found[structs.ResticAttribute] = program
	}
	if program, err := transfer.FindRsync(); err == nil {
		found[structs.RsyncAttribute] = program
	}
	if len(found) == 0 {
		return drivers.Fingerprint{Detected: true, Description: "neither restic nor rsync is installed, or on the agent's PATH"}
	}
	return drivers.Fingerprint{Detected: true, Healthy: true, Description: "Healthy", Attributes: found}
}

func (d copierDriver) Prepare(ctx context.Context, spec *drivers.TaskSpec) (drivers.Task, error) {
	var config workload.CopierConfig
	if err := json.Unmarshal(spec.Config, &config); err != nil {
		return nil, errs.Errorf(errs.Invalid, "%v", err)
	}
	find, target := restic.Find, copier.ResticPath
	if config.Kind.Moves() {
		find, target = transfer.FindRsync, copier.RsyncPath
	}
	program, err := find()
	if err != nil {
		return nil, err
	}
	sandbox, err := newSandbox(d.exec.config, spec)
	if err != nil {
		return nil, err
	}
	sandbox.Privileged = true
	sandbox.Binds = append(sandbox.Binds, supervisor.Bind{Source: program, Target: target, ReadOnly: true})
	env := []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	if account, err := user.Current(); err == nil && config.Logins {
		env = append(env, "HOME="+account.HomeDir)
		for _, name := range []string{".ssh", ".config/rclone"} {
			if path := filepath.Join(account.HomeDir, name); isDir(path) {
				sandbox.Binds = append(sandbox.Binds, supervisor.Bind{Source: path, Target: path, ReadOnly: true})
			}
		}
	}
	return sealed(d.exec.spawn(ctx, spec, &supervisor.Process{
		Command: "/proc/self/exe", Args: []string{copier.Argument}, Env: env,
		TaskDir: "/", LocalDir: drivers.LocalPath, WorkDir: "/", Sandbox: sandbox,
	}))
}

func (d copierDriver) Adopt(ctx context.Context, stateDir string) (drivers.Task, error) {
	return sealed(d.exec.Adopt(ctx, stateDir))
}

// sealedTask lets nobody in, who would be root there and could read the repository's secrets.
type sealedTask struct{ drivers.Task }

func sealed(task drivers.Task, err error) (drivers.Task, error) {
	if err != nil {
		return nil, err
	}
	return sealedTask{task}, nil
}

func (sealedTask) Exec(context.Context, drivers.ExecSpec) (int, error) {
	return 0, errs.Errorf(errs.Denied, "no command can be run in a copier")
}
