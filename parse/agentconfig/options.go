package agentconfig

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// applyOptions honours the entries of client.options that choose drivers and say what tasks get.
func (c *Config) applyOptions(f *findings) {
	switches := map[string]*bool{
		"driver.raw_exec.enable":    &c.Drivers.RawExec.Config.Enabled,
		"docker.privileged.enabled": &c.Drivers.Docker.Config.AllowPrivileged,
		"docker.volumes.enabled":    &c.Drivers.Docker.Config.Volumes.Enabled,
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
		default:
			f.warn("%s in client.options does not apply to Pannier and is ignored", errs.Quote(key))
		}
	}
	if c.Drivers.RawExec.Disabled {
		c.Drivers.RawExec.Config.Enabled = false
	}
}

// disable turns off the drivers that are in the comma-separated list, or those that are not.
func (d *Drivers) disable(list string, listed bool) {
	names := splitList(list)
	if len(names) == 0 {
		return
	}
	for name, disabled := range map[string]*bool{"exec": &d.Exec.Disabled, "raw_exec": &d.RawExec.Disabled, "docker": &d.Docker.Disabled} {
		*disabled = *disabled || slices.Contains(names, name) == listed
	}
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
