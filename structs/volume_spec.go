package structs

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// MaxMapSize is CSI's limit on a string map, and on all mount flags together.
	MaxMapSize = 4096
	// maxExternalID is above CSI's limit, which some providers' IDs exceed.
	maxExternalID = 1024
)

// VolumeSpec is what a user says of a volume.
type VolumeSpec struct {
	Namespace, ID string
	// Name is the provider's idempotency key. Only creation needs it.
	Name string
	// ExternalID is the provider's ID, at registration. It defaults to ID.
	ExternalID string
	// Class supplies the settings that the spec leaves out.
	Class string
	// Pool puts the volume on offer to provision requests of its class.
	Pool                     bool
	CapacityMin, CapacityMax int64
	Capabilities             []Capability
	Context                  map[string]string
	// SnapshotID or CloneID names the source of the data: by Pannier's name or the provider's ID.
	SnapshotID, CloneID string
	Settings            VolumeSettings
	// Host is nil unless the volume is a dynamic host volume.
	Host *HostSpec `codec:",omitempty" since:"2"`
	// Grow goes before that of any job.
	Grow *GrowRule `codec:",omitempty" since:"2"`
}

// VolumeSettings are the part of a spec that a class can supply.
type VolumeSettings struct {
	Plugin            PluginID
	Parameters        map[string]string
	MutableParameters map[string]string
	MountOptions      MountOptions
	Secrets           Secrets
	Topology          TopologyRequest
	SecretsFrom       *SecretSource `codec:",omitempty" since:"2"`
}

// Key returns the identity of the volume.
func (s *VolumeSpec) Key() VolumeKey { return VolumeKey{s.Namespace, s.ID} }

// Validate checks all that can be checked with no state and no plugin.
func (s *VolumeSpec) Validate() error {
	if err := cmp.Or(
		Required(ValidateID, "id", s.ID),
		Required(ValidateID, "namespace", s.Namespace),
		Optional(ValidateName, "name", s.Name),
		Optional(ValidateID, "class", s.Class),
		Optional(ValidateExternalID, "external_id", s.ExternalID),
		Optional(ValidateExternalID, "snapshot_id", s.SnapshotID),
		Optional(ValidateExternalID, "clone_id", s.CloneID),
		ValidateMap("context", s.Context),
		s.Settings.validate(),
		errs.InBlock("grow", s.Grow.Validate()),
	); err != nil {
		return err
	}
	switch {
	case s.Settings.Plugin == "" && s.Class == "":
		return errs.Errorf(errs.Invalid, "plugin_id is required, unless a class supplies it")
	case s.Pool && s.Class == "":
		return errs.InvalidKey("pool", "pool needs a class: requests find pooled volumes by it")
	case s.CapacityMin < 0 || s.CapacityMax < 0:
		return errs.Errorf(errs.Invalid, "capacity_min and capacity_max cannot be negative")
	case s.CapacityMax > 0 && s.CapacityMax < s.CapacityMin:
		return errs.InvalidKey("capacity_max", "capacity_max (%d bytes) is below capacity_min (%d bytes)", s.CapacityMax, s.CapacityMin)
	case s.SnapshotID != "" && s.CloneID != "":
		return errs.InvalidKey("clone_id", "snapshot_id and clone_id cannot both be set")
	case len(s.Capabilities) == 0:
		return errs.Errorf(errs.Invalid, "capability is required: give at least one, with access_mode and attachment_mode")
	}
	for i, capability := range s.Capabilities {
		if err := capability.Validate(); err != nil {
			return errs.Under(errs.Key{Name: "capability", Nth: i + 1}, "", err)
		}
	}
	return nil
}

func (s VolumeSettings) validate() error {
	return cmp.Or(
		Optional(ValidateID, "plugin_id", string(s.Plugin)),
		ValidateMap("parameters", s.Parameters),
		ValidateMap("mutable_parameters", s.MutableParameters),
		s.Secrets.Validate(),
		s.MountOptions.Validate(),
		s.Topology.validate(),
	)
}

// with returns s with whatever top sets put over it.
func (s VolumeSettings) with(top VolumeSettings) VolumeSettings {
	s.Plugin = cmp.Or(top.Plugin, s.Plugin)
	s.Parameters = Overlay(s.Parameters, top.Parameters)
	s.MutableParameters = Overlay(s.MutableParameters, top.MutableParameters)
	s.MountOptions = s.MountOptions.With(top.MountOptions)
	s.Secrets, s.SecretsFrom = Overlay(s.Secrets, top.Secrets), top.SecretsFrom
	if !top.Topology.IsZero() {
		s.Topology = top.Topology
	}
	return s
}

var secretKey = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// Validate checks CSI's rules for secrets. Its errors show no value.
func (s Secrets) Validate() error {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if !secretKey.MatchString(key) {
			return errs.InvalidKey("secrets", "secrets key %.140q may hold only letters, digits, '-', '_' and '.'", key)
		}
	}
	return validateMap("secrets", s, clearLength)
}

// ValidateMap checks the map at a key against CSI's limits.
func ValidateMap(field string, m map[string]string) error {
	return validateMap(field, m, func(value string) int { return len(value) })
}

func validateMap(field string, m map[string]string, length func(value string) int) error {
	size := 0
	for key, value := range m {
		if key == "" {
			return errs.InvalidKey(field, "%s has an empty key", field)
		}
		size += len(key) + length(value)
	}
	if size > MaxMapSize {
		return errs.InvalidKey(field, "%s is %d bytes in all; the limit is %d", field, size, MaxMapSize)
	}
	return nil
}
