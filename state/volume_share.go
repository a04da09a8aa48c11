package state

import (
	"maps"
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/structs"
)

// shareVolume makes a new row point at the other's memory wherever the two are equal. Each row is
// decoded on its own, and would otherwise have its own copy of the same secrets, parameters and class.
// Without it, an unused volume takes half as much again: see docs/performance.md.
func shareVolume(v, other *structs.Volume) {
	spec, settings, theirs := &v.Spec, &v.Spec.Settings, &other.Spec.Settings
	shareText(&spec.Name, spec.ID)
	shareText(&spec.ExternalID, spec.ID)
	shareText(&v.ExternalID, spec.ID)
	shareText(&v.ExternalID, spec.ExternalID)

	shareText(&spec.Namespace, other.Spec.Namespace)
	shareText(&spec.Class, other.Spec.Class)
	shareText(&v.Class, other.Class)
	shareText(&v.Plugin, other.Plugin)
	shareText(&settings.Plugin, other.Plugin)
	shareText(&settings.MountOptions.FSType, theirs.MountOptions.FSType)
	shareSlice(&spec.Capabilities, other.Spec.Capabilities)
	shareSlice(&settings.MountOptions.Flags, theirs.MountOptions.Flags)
	shareMap(&settings.Secrets, theirs.Secrets)
	shareMap(&settings.Parameters, theirs.Parameters)
	shareMap(&settings.MutableParameters, theirs.MutableParameters)
	shareMap(&spec.Context, other.Spec.Context)
	shareMap(&v.Context, other.Context)
	shareMap(&v.Context, spec.Context)
	shareMap(&v.Mutable, other.Mutable)
	shareTopologies(&settings.Topology.Required, theirs.Topology.Required)
	shareTopologies(&settings.Topology.Preferred, theirs.Topology.Preferred)
	shareTopologies(&v.Topologies, other.Topologies)
	if v.Origin != other.Origin && reflect.DeepEqual(v.Origin, other.Origin) {
		v.Origin = other.Origin
	}
}

func shareText[S ~string](own *S, other S) {
	if *own == other {
		*own = other
	}
}

// Nil and empty are stored differently, so neither may stand in for the other.
func shareSlice[S ~[]E, E comparable](own *S, other S) {
	if *own != nil && other != nil && slices.Equal(*own, other) {
		*own = other
	}
}

func shareMap[M ~map[string]string](own *M, other M) {
	if *own != nil && other != nil && maps.Equal(*own, other) {
		*own = other
	}
}

func shareTopologies(own *[]structs.Topology, other []structs.Topology) {
	if len(other) > 0 && reflect.DeepEqual(*own, other) {
		*own = other
	}
}
