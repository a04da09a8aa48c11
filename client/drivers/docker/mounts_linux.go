package docker

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/moby/api/types/mount"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

var propagations = map[drivers.Propagation]mount.Propagation{
	drivers.PropagationHostToTask:    mount.PropagationRSlave,
	drivers.PropagationBidirectional: mount.PropagationRShared,
}

func (p *plan) addMounts(agent drivers.DockerConfig, spec *drivers.TaskSpec, config *driverconfig.Container) (err error) {
	for _, m := range spec.Mounts {
		// The daemon reads a label among a bind's other options.
		if m.SELinuxLabel != "" && m.SELinuxLabel != "z" && m.SELinuxLabel != "Z" {
			return errs.Errorf(errs.Invalid, `selinux_label is %q, but docker takes only "z" or "Z"`, m.SELinuxLabel)
		}
		p.Binds = append(p.Binds, bind{
			Source: m.Source, SubPath: m.SubPath, Target: filepath.Join("/", m.Target), ReadOnly: m.ReadOnly,
			Propagation: propagations[m.Propagation], Label: m.SELinuxLabel, Create: m.SubPath != "" && !m.ReadOnly, Volume: true, Assigned: m.Assigned,
			// A plugin's mounts would take the flags of the folder that it binds them from.
			Restricted: !spec.Plugin || m.Propagation != drivers.PropagationBidirectional,
		})
	}
	for _, text := range config.Volumes {
		b, problem := parseVolume(text)
		b.Label = cmp.Or(b.Label, agent.SELinuxLabel)
		err = errors.Join(err, problem, p.addHostPath(agent, spec.Dirs, b))
	}
	for _, m := range config.AllMounts() {
		err = errors.Join(err, p.addMountBlock(agent, spec.Dirs, m))
	}
	p.addUnlessTaken(bind{Source: spec.Dirs.Alloc, Target: drivers.AllocPath, Label: agent.SELinuxLabel})
	p.addUnlessTaken(bind{Source: spec.Dirs.Local, Target: drivers.LocalPath, Label: agent.SELinuxLabel})
	p.addUnlessTaken(bind{Source: spec.Dirs.Secrets, Target: drivers.SecretsPath, Label: agent.SELinuxLabel})
	if spec.Plugin {
		p.addUnlessTaken(bind{Source: "/dev", Target: "/dev"})
	}
	for i, b := range p.Binds {
		_, inTask := supervised.Beneath(spec.Dirs.Task, b.Source)
		_, inAlloc := supervised.Beneath(spec.Dirs.Alloc, b.Source)
		// A copy of a folder that holds the agent's own would keep every volume of the node mounted.
		_, holdsAgent := supervised.Beneath(b.Source, spec.StateDir)
		p.Binds[i].Restricted = (b.Restricted || inTask || inAlloc) && !holdsAgent && !config.Privileged
	}
	return err
}

func (p *plan) addUnlessTaken(b bind) {
	if !slices.ContainsFunc(p.Binds, func(other bind) bool { return other.Target == b.Target }) {
		p.Binds = append(p.Binds, b)
	}
}

func parseVolume(text string) (bind, error) {
	volume, ok := driverconfig.ParseDockerVolume(text)
	b := bind{Source: volume.Source, Target: volume.Target, Create: true}
	for _, option := range volume.Options {
		switch {
		case option == "ro" || option == "rw":
			b.ReadOnly = option == "ro"
		case option == "z" || option == "Z":
			b.Label = option
		case slices.Contains(mount.Propagations, mount.Propagation(option)):
			b.Propagation = mount.Propagation(option)
		default:
			ok = false
		}
	}
	if !ok {
		return b, errs.Errorf(errs.Invalid, "volumes: %q is not SOURCE:/TARGET with options from ro, rw, z, Z and the propagation modes", text)
	}
	return b, nil
}

// addHostPath confines a path in the task's own folders to that folder, as the task
// can put links there. Any other path needs the agent's permission.
func (p *plan) addHostPath(agent drivers.DockerConfig, dirs drivers.Dirs, b bind) error {
	b.Target = filepath.Join("/", b.Target)
	if !filepath.IsAbs(b.Source) {
		b.Source = filepath.Join(dirs.Task, b.Source)
	}
	if agent.VolumesEnabled {
		p.Binds = append(p.Binds, b)
		return nil
	}
	for _, dir := range []string{dirs.Local, dirs.Secrets, dirs.Alloc, dirs.Task} {
		// With the whole task folder, a task could replace the others by links.
		if relative, inside := supervised.Beneath(dir, b.Source); inside && (dir != dirs.Task || relative != ".") {
			b.Source, b.SubPath = dir, relative
			p.Binds = append(p.Binds, b)
			return nil
		}
	}
	return denied("mounting the host's "+b.Source, allowVolumes)
}

func (p *plan) addMountBlock(agent drivers.DockerConfig, dirs drivers.Dirs, m driverconfig.DockerMount) error {
	out := mount.Mount{Type: cmp.Or(mount.Type(m.Type), mount.TypeVolume), Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly}
	switch out.Type {
	case mount.TypeBind:
		return p.addHostPath(agent, dirs, bind{Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly, Propagation: mount.Propagation(m.BindOptions.Propagation)})
	case mount.TypeTmpfs:
		out.TmpfsOptions = &mount.TmpfsOptions{SizeBytes: m.TmpfsOptions.Size, Mode: os.FileMode(m.TmpfsOptions.Mode)}
	case mount.TypeVolume:
		// A volume's driver options can name any host path.
		if !agent.VolumesEnabled {
			return denied("the Docker volume at "+m.Target, allowVolumes)
		}
		options := m.VolumeOptions
		out.VolumeOptions = &mount.VolumeOptions{
			NoCopy: options.NoCopy, Labels: options.Labels,
			DriverConfig: &mount.Driver{Name: options.DriverConfig.Name, Options: options.DriverConfig.Options},
		}
	default:
		return errs.Errorf(errs.Invalid, "mount: unknown type %q", m.Type)
	}
	p.Host.Mounts = append(p.Host.Mounts, out)
	return nil
}
