package structs

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// A driver sends credentials wherever the rest of the call points, and any key of a map, a mount flag or an
// ID may name a server. To write one of those is to steer. A volume that a tenant has steered never has a class's credentials.

var (
	// tuningFlag matches a mount flag with no value, or with a short number or a version.
	tuningFlag = regexp.MustCompile(`^[^=]*(=[0-9.]{1,7})?$`)
	// choiceFlag matches one whose value is a word from its file system's own list.
	choiceFlag = regexp.MustCompile(`^(cache|compress|compress-force|data|discard|errors|local_lock|lookupcache|mountproto|proto|sec|space_cache)=[a-z0-9:-]{1,16}$`)
)

// mayHoldCredentials errs towards yes: there is no telling a password from another value.
func (f MountFlags) mayHoldCredentials() bool {
	return slices.ContainsFunc(f.each(), func(flag string) bool {
		if IsSealed(flag) {
			return !strings.HasPrefix(flag, tuningMark)
		}
		return !tuningFlag.MatchString(flag) && !choiceFlag.MatchString(flag) || strings.Contains(strings.ToLower(flag), "pass")
	})
}

// each splits the flags at their commas. A sealed one stays whole.
func (f MountFlags) each() (all []string) {
	for _, flag := range f {
		whole := IsSealed(flag)
		all = append(all, strings.FieldsFunc(flag, func(r rune) bool { return r == ',' && !whole })...)
	}
	return all
}

// areLocal reports whether all concern only the node. Those are never sealed.
func (f MountFlags) areLocal() bool {
	return !slices.ContainsFunc(f.each(), func(flag string) bool { return !slices.Contains(localFlags, flag) })
}

// HasCredentials reports whether the class, which may be nil, has secrets, or mount flags that may be such.
func (c *VolumeClass) HasCredentials() bool {
	return c != nil && (len(c.Settings.Secrets) > 0 || c.Settings.MountOptions.Flags.mayHoldCredentials())
}

// SameCredentials reports whether a driver is given the same ones for both classes. Either may be nil.
func (c *VolumeClass) SameCredentials(other *VolumeClass) bool {
	if !c.HasCredentials() || !other.HasCredentials() {
		return c.HasCredentials() == other.HasCredentials()
	}
	a, b := c.Settings.MountOptions.Flags, other.Settings.MountOptions.Flags
	return maps.Equal(c.Settings.Secrets, other.Settings.Secrets) && (slices.Equal(a, b) || !a.mayHoldCredentials() && !b.mayHoldCredentials())
}

// RefuseSteering returns an errs.Denied if the class, which may be nil, has credentials. key is what a tenant has written.
func (c *VolumeClass) RefuseSteering(key string) error {
	if !c.HasCredentials() {
		return nil
	}
	return errs.Errorf(errs.Denied, "Permission denied: %s could send the credentials of class %q elsewhere, and so needs operator:write", key, c.Name)
}

// Steer returns the volume after a tenant has written the key, or refuses that. The empty key changes nothing.
func (v *Volume) Steer(key string) (*Volume, error) {
	if key == "" || v.Steered {
		return v, nil
	}
	next := *v
	next.Steered = true
	return &next, v.Origin.RefuseSteering(key)
}

// GoesWithout reports whether the volume is of the class, and is not given the credentials that the class has gained since.
func (v *Volume) GoesWithout(class *VolumeClass) bool {
	return v.Steered && v.Origin != nil && v.Origin.Name == class.Name && class.HasCredentials()
}

// SoleClass returns the class that supplied the volume's settings, unless a tenant has added to them.
func (v *Volume) SoleClass() string {
	if v.Origin == nil || v.Steered {
		return ""
	}
	return v.Origin.Name
}

// The mount options that concern only the node.
var (
	localFSTypes = []string{"", "ext2", "ext3", "ext4", "xfs", "btrfs"}
	localFlags   = []string{
		"defaults", "ro", "rw", "sync", "async", "dirsync", "nodev", "nosuid", "noexec", "nosymfollow",
		"atime", "noatime", "nodiratime", "relatime", "strictatime", "lazytime", "discard", "nodiscard", "nouuid",
		"_netdev", "nofail", "acl", "user_xattr",
	}
)

// SteeringKey names an option that could steer, or returns "".
func (o MountOptions) SteeringKey() string {
	switch {
	case !slices.Contains(localFSTypes, o.FSType):
		return "fs_type"
	case !o.Flags.areLocal():
		return "mount_flags"
	}
	return ""
}

// SteeringKey names a setting that could steer and is not as in old, or returns "". A class's own values do not count.
func (s VolumeSettings) SteeringKey(old VolumeSettings, class *VolumeClass) string {
	var given VolumeSettings
	if class != nil {
		given = class.Settings
	}
	changed := s.MountOptions
	if changed.FSType == old.MountOptions.FSType || changed.FSType == given.MountOptions.FSType {
		changed.FSType = ""
	}
	// What is hidden is never compared with the class's, or a refusal would confirm a guess.
	if slices.Equal(changed.Flags, old.MountOptions.Flags) {
		changed.Flags = nil
	}
	switch {
	case !maps.Equal(Overlay(given.Parameters, s.Parameters), Overlay(given.Parameters, old.Parameters)):
		return "parameters"
	case !maps.Equal(s.Secrets, old.Secrets):
		return "secrets"
	}
	return cmp.Or(changed.SteeringKey(), SteeringParameter(s.MutableParameters, old.MutableParameters, class))
}

// SteeringParameter names a mutable parameter that is not as in old, and that none of the classes offers, or returns "".
func SteeringParameter(parameters, old map[string]string, classes ...*VolumeClass) string {
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		offered := slices.ContainsFunc(classes, func(c *VolumeClass) bool { return c != nil && c.Settings.MutableParameters[key] != "" })
		if value, had := old[key]; !offered && (!had || value != parameters[key]) {
			return "mutable parameter " + key
		}
	}
	return ""
}

// SteeringKey returns "secrets" if there are any: some drivers read their server's address from them.
func (s Secrets) SteeringKey() string {
	if len(s) > 0 {
		return "secrets"
	}
	return ""
}
