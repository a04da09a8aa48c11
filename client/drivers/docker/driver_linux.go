package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/client"
	"github.com/moby/sys/userns"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

// containerFile holds the container's name, from before it can exist until it is removed.
const containerFile = "container"

type driver struct {
	name   string
	config drivers.DockerConfig
	daemon daemon
}

// New returns the docker driver. The daemon need not be running.
func New(config drivers.DockerConfig) drivers.Driver {
	return &driver{driverconfig.DriverDocker, config, daemonOf(config)}
}

// NewPodman returns the podman driver, which is the docker driver at Podman's socket, with Podman's keys.
func NewPodman(config drivers.DockerConfig) drivers.Driver {
	runtime := "/run"
	if os.Geteuid() != 0 || userns.RunningInUserNS() {
		runtime = cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), runtime)
	}
	config.Endpoint = cmp.Or(config.Endpoint, "unix://"+runtime+"/podman/podman.sock")
	return &driver{driverconfig.DriverPodman, config, daemonOf(config)}
}

func (d *driver) isPodman() bool { return d.name == driverconfig.DriverPodman }

func (d *driver) Capabilities() drivers.Capabilities {
	return drivers.Capabilities{Isolated: true, Image: true}
}

func (d *driver) Fingerprint(ctx context.Context) drivers.Fingerprint {
	api, err := d.daemon.connect()
	if err != nil {
		return drivers.Fingerprint{Description: err.Error()}
	}
	defer api.Close()
	version, err := versionOf(ctx, api)
	if err != nil {
		return drivers.Fingerprint{Description: fmt.Sprintf("no %s daemon answers at %s: %v", strings.ToUpper(d.name[:1])+d.name[1:], d.daemon.Host, err)}
	}
	own := "driver." + d.name
	attributes := map[string]string{own: "1", own + ".version": version.Version, own + ".os_type": version.Os}
	if d.config.AllowPrivileged {
		attributes[own+".privileged.enabled"] = "true"
	}
	if d.config.VolumesEnabled {
		attributes[own+".volumes.enabled"] = "true"
	}
	return drivers.Fingerprint{Detected: true, Healthy: true, Description: "Healthy", Attributes: attributes}
}

// versionOf waits long only for a daemon that is there: Podman looks at each container before it tells its version.
func versionOf(ctx context.Context, api *client.Client) (client.ServerVersionResult, error) {
	brief, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	if _, err := api.Ping(brief, client.PingOptions{}); err != nil {
		return client.ServerVersionResult{}, err
	}
	return api.ServerVersion(ctx, client.ServerVersionOptions{})
}

func (d *driver) plan(spec *drivers.TaskSpec) (*plan, *driverconfig.Container, error) {
	config, err := driverconfig.DecodeContainer(d.name, spec.Config)
	if err != nil {
		return nil, nil, errs.Errorf(errs.Invalid, "%v", err)
	}
	plan, err := newPlan(d.config, spec, config)
	return plan, config, err
}

func (d *driver) Fetch(ctx context.Context, spec *drivers.TaskSpec) error {
	_, config, err := d.plan(spec)
	if err == nil {
		_, err = d.fetchImage(ctx, config, spec)
	}
	return err
}

func (d *driver) Prepare(ctx context.Context, spec *drivers.TaskSpec) (drivers.Task, error) {
	plan, config, err := d.plan(spec)
	if err != nil {
		return nil, err
	}
	if err := d.newTask(supervised.At(spec.StateDir), spec.StateDir).Clear(ctx); err != nil {
		return nil, err
	}
	if err := plan.giveSecrets(spec.Dirs); err != nil {
		return nil, err
	}
	if err := d.resolveJoins(ctx, spec, &plan.Host); err != nil {
		return nil, err
	}
	if d.isPodman() {
		plan.suitPodman(config)
	}
	joiner := plan.joinNetwork(spec.Network, d.isPodman())
	image, err := d.fetchImage(ctx, config, spec)
	if err != nil {
		return nil, err
	}
	plan.Config.Image, plan.ImageUser = image.id, image.user
	plan.keepInMounts(image.volumes)
	if slices.ContainsFunc(plan.Binds, func(b bind) bool { return b.Restricted && b.ReadOnly }) {
		if plan.PinsReadOnly, err = d.daemon.keepsReadOnly(ctx); err != nil {
			return nil, err
		}
	}
	options := supervised.Options{Role: role, Workload: plan, KillSignal: image.stopSignal}
	if spec.Leased {
		options.Guard, options.ForGuard = guardRole, d.daemon
	}
	run, err := supervised.Spawn(ctx, spec, options)
	if err != nil {
		return nil, err
	}
	t := d.newTask(run, spec.StateDir)
	t.Nested = plan.nestedMounts()
	if err := os.WriteFile(t.record(), []byte(plan.Name), 0o600); err != nil {
		return nil, t.Abandon(ctx, err)
	}
	if joiner != nil {
		if err := t.startJoiner(ctx, joiner); err != nil {
			return nil, t.Abandon(ctx, fmt.Errorf("join the allocation's network: %w", err))
		}
	}
	return t, nil
}

func (d *driver) Adopt(_ context.Context, stateDir string) (drivers.Task, error) {
	run, err := supervised.Adopt(stateDir)
	if err != nil {
		return nil, err
	}
	return d.newTask(run, stateDir), nil
}

type task struct {
	*supervised.Run
	daemon   daemon
	stateDir string
}

func (d *driver) newTask(run *supervised.Run, stateDir string) *task {
	t := &task{run, d.daemon, stateDir}
	run.Remove, run.KillTask = t.remove, t.kill
	return t
}

func (t *task) record() string { return filepath.Join(t.stateDir, containerFile) }

func (t *task) Launch(ctx context.Context, deadline drivers.BootTime) error {
	defer t.removeJoiner(ctx) //nolint:errcheck // Destroy tries again
	return t.Run.Launch(ctx, deadline, nil)
}

// Wait holds back a lost task's exit until the daemon confirms that the container is gone.
func (t *task) Wait(ctx context.Context) (drivers.Exit, error) {
	exit, err := t.Run.Wait(ctx)
	for err == nil && exit.Lost && t.remove(ctx) != nil {
		if !pause(ctx) {
			err = ctx.Err()
		}
	}
	if err == nil {
		_ = t.UnmountNested() // Destroy tries again, and says why not
	}
	return exit, err
}

func (t *task) remove(ctx context.Context) error {
	if err := cmp.Or(t.kill(ctx), t.removeJoiner(ctx)); err != nil {
		return err
	}
	return errors.Join(unpinAll(t.stateDir), os.RemoveAll(filepath.Join(t.stateDir, startedFile)), os.RemoveAll(t.record()))
}

// kill returns nil once the container is gone.
func (t *task) kill(ctx context.Context) error {
	if exit, ended := t.Ended(); !ended || exit.Lost {
		killProcesses(startedContainer(t.stateDir))
	}
	name, err := os.ReadFile(t.record())
	if len(name) > 0 {
		return t.daemon.remove(ctx, string(name))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
