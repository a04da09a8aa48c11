package docker

import (
	"errors"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	allowPrivileged = "allow_privileged = true"
	allowVolumes    = "volumes { enabled = true }"
	allCapabilities = "ALL"
)

var defaultCapabilities = []string{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
	"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

func denied(what, setting string) error {
	return errs.Errorf(errs.Denied, `%s needs the agent's permission: set %s in the config of its driver's plugin block`, what, setting)
}

// permit checks the keys that let a container out, other than mounts and capabilities.
func permit(agent drivers.DockerConfig, config *driverconfig.Container) (err error) {
	runtimes := agent.AllowRuntimes
	if runtimes == nil {
		runtimes = []string{"runc", "nvidia"}
	}
	if config.Runtime != "" && !slices.Contains(runtimes, config.Runtime) {
		err = denied("runtime "+config.Runtime, "allow_runtimes to include it")
	}
	if agent.AllowPrivileged {
		return err
	}
	refuseIf := func(asked bool, what string) {
		if asked {
			err = errors.Join(err, denied(what, allowPrivileged))
		}
	}
	refuseIf(config.Privileged, "privileged")
	refuseIf(config.PIDMode != "", "pid_mode")
	// Some daemons take the path of any namespace here.
	refuseIf(strings.Contains(config.NetworkMode, ":") && !strings.HasPrefix(config.NetworkMode, joinPrefix) && !strings.HasPrefix(config.NetworkMode, driverconfig.TaskMode), "network_mode "+config.NetworkMode)
	refuseIf(config.UTSMode != "", "uts_mode")
	refuseIf(config.CgroupnsMode == "host", "cgroupns host")
	userns, _, _ := strings.Cut(config.UsernsMode, ":")
	refuseIf(!slices.Contains([]string{"", "auto", "keep-id", "nomap"}, userns), "the user namespace "+config.UsernsMode)
	refuseIf(!slices.Contains([]string{"", "none", "private", "shareable"}, config.IPCMode), "ipc_mode "+config.IPCMode)
	refuseIf(len(config.Devices) > 0 && !agent.VolumesEnabled, "devices")
	for _, option := range config.SecurityOpt {
		refuseIf(!strings.HasPrefix(option, "no-new-privileges"), "security_opt "+option)
	}
	return err
}

// capabilities starts from the allowed part of the default set.
func capabilities(agent drivers.DockerConfig, config *driverconfig.Container) (add, drop []string, err error) {
	if config.Privileged {
		return nil, nil, nil
	}
	allowed := defaultCapabilities
	if agent.AllowCaps != nil {
		allowed = capabilityNames(agent.AllowCaps)
	}
	add, drop = capabilityNames(config.CapAdd), capabilityNames(config.CapDrop)
	for _, name := range add {
		if !covers(allowed, name) {
			return nil, nil, denied("cap_add "+name, "allow_caps to include it")
		}
	}
	if slices.Contains(add, allCapabilities) {
		return []string{allCapabilities}, drop, nil
	}
	for _, name := range defaultCapabilities {
		if covers(allowed, name) && !covers(drop, name) {
			add = append(add, name)
		}
	}
	slices.Sort(add)
	return slices.Compact(add), []string{allCapabilities}, nil
}

func covers(set []string, name string) bool {
	return slices.Contains(set, name) || slices.Contains(set, allCapabilities)
}

func capabilityNames(written []string) (names []string) {
	for _, name := range written {
		names = append(names, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
	}
	return names
}
