package command

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/parse/volumespec"
)

var volumeValidate = &spec{
	name:     "volume validate",
	args:     "FILE",
	summary:  "Check a volume specification, offline",
	about:    "With -json it prints what it understood, less secrets and mount flags. A FILE of - is standard input.",
	examples: []string{"volume validate volume.hcl"},
	offline:  true,
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			volume, host, err := c.readVolumeSpec(args[0], true)
			if err != nil {
				return err
			}
			if host != nil {
				return out.print(c, host, func() { c.say("The specification of host volume %q is valid", host.Name) })
			}
			for key := range volume.Secrets {
				volume.Secrets[key] = api.Redacted
			}
			if len(deref(volume.MountOptions).MountFlags) > 0 {
				volume.MountOptions.MountFlags = []string{api.Redacted}
			}
			return out.print(c, volume, func() { c.say("The specification of volume %q is valid", volume.ID) })
		}
	},
}

// readVolumeSpec checks all that can be checked offline, and prints any warnings. It returns one spec or the other.
func (c *call) readVolumeSpec(path string, hostAllowed bool) (*api.VolumeSpec, *api.HostVolumeSpec, error) {
	name, text, err := c.read(path)
	if err != nil {
		return nil, nil, err
	}
	if host, err := parseHostSpec(name, text); hostAllowed && (host != nil || err != nil) {
		return nil, host, err
	}
	volume, warnings, err := volumespec.Parse(name, text)
	if err != nil {
		return nil, nil, err
	}
	c.warn(warnings...)
	if _, err := convert.VolumeSpec(volume); err != nil {
		return nil, nil, volumespec.Locate(name, text, err)
	}
	return volume, nil, nil
}
