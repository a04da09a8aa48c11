package agentconfig

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// inapplicableOptions are the starts of Nomad's options that have no effect here.
var inapplicableOptions = []string{
	"fingerprint.", "docker.cleanup.", "docker.nvidia_runtime", "driver.raw_exec.no_cgroups",
	"driver.java.", "driver.qemu.", "driver.lxc.", "driver.rkt.",
}

// limitingOption matches the families in which Nomad has options that limit access, and the words for such a limit, so that a slip in either part is caught.
var limitingOption = regexp.MustCompile(`(?i)^(docker|driver|env|user)|allow|deny|denied|whitelist|blacklist|privileged|volumes|exec`)

// usersRefusedAnyway holds what Nomad's options about users may list, as they then ask no more than exec does.
var usersRefusedAnyway = map[string][]string{
	"user.denylist": {"root", "Administrator"}, "user.blacklist": {"root", "Administrator"}, "user.checked_drivers": {"exec", "java", "qemu"},
}

// applyOptions honours the entries of client.options that choose drivers and say what tasks get.
func (c *Config) applyOptions(f *findings) {
	switches := map[string]*bool{
		"driver.raw_exec.enable":    &c.Drivers.RawExec.Config.Enabled,
		"docker.privileged.enabled": &c.Drivers.Docker.Config.AllowPrivileged,
		"docker.volumes.enabled":    &c.Drivers.Docker.Config.Volumes.Enabled,
	}
	docker := &c.Drivers.Docker.Config
	texts := map[string]*string{
		"docker.endpoint": &docker.Endpoint, "docker.volumes.selinuxlabel": &docker.Volumes.SELinuxLabel,
		"docker.tls.cert": &docker.TLS.Cert, "docker.tls.key": &docker.TLS.Key, "docker.tls.ca": &docker.TLS.CA,
		"docker.auth.config": &docker.Auth.Config, "docker.auth.helper": &docker.Auth.Helper,
	}
	for _, key := range slices.Sorted(maps.Keys(c.Client.Options)) {
		value := c.Client.Options[key]
		switch {
		case key == "driver.allowlist" || key == "driver.whitelist":
			c.Drivers.disable(value, false)
		case key == "driver.denylist" || key == "driver.blacklist":
			c.Drivers.disable(value, true)
		case key == "env.allowlist":
			c.Client.EnvAllowlist = splitList(value)
		case key == "env.denylist" || key == "env.blacklist":
			c.Client.EnvDenylist = append(c.Client.EnvDenylist, splitList(value)...)
		case switches[key] != nil:
			on, err := strconv.ParseBool(value)
			f.require(err == nil, errs.Keys("client", "options", key), "must be true or false")
			*switches[key] = on
		case texts[key] != nil:
			*texts[key] = value
		case key == "docker.caps.allowlist" || key == "docker.caps.whitelist":
			docker.AllowCaps = append([]string{}, splitList(value)...)
		case usersRefusedAnyway[key] != nil:
			f.require(allAmong(splitList(value), usersRefusedAnyway[key]...), errs.Keys("client", "options", key),
				"is not supported beyond keeping exec tasks from root: turn the drivers off with driver.denylist, or remove it")
		default:
			known := slices.ContainsFunc(inapplicableOptions, func(start string) bool { return strings.HasPrefix(key, start) })
			f.require(known || !limitingOption.MatchString(key), errs.Keys("client", "options", key), "is unknown, and may be meant to limit access: correct or remove it")
			f.warn("%s in client.options does not apply to Pannier and is ignored", errs.Quote(key))
		}
	}
	if c.Drivers.RawExec.Disabled {
		c.Drivers.RawExec.Config.Enabled = false
	}
	if rawExec := c.Drivers.RawExec.Config; rawExec.Enabled {
		c.Client.EnvDenylist = append(c.Client.EnvDenylist, rawExec.DeniedEnvvars...)
	}
}

// disable turns off the drivers that are in the comma-separated list, or those that are not.
func (d *Drivers) disable(list string, listed bool) {
	names := splitList(list)
	if len(names) == 0 {
		return
	}
	for name, disabled := range map[string]*bool{"exec": &d.Exec.Disabled, "raw_exec": &d.RawExec.Disabled, "docker": &d.Docker.Disabled, "podman": &d.Podman.Disabled} {
		*disabled = *disabled || slices.Contains(names, name) == listed
	}
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
