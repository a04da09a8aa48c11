package structs

import "time"

// ObjectKind tells a provider's disks from its snapshots, whose IDs and names may coincide. The names are stored.
type ObjectKind string

// The kinds of object.
const (
	ObjectDisk     ObjectKind = "disk"
	ObjectSnapshot ObjectKind = "snapshot"
)

// Provenance says whose a disk or snapshot is. It is stored for those that outlive their record.
type Provenance struct {
	Plugin PluginID
	Kind   ObjectKind
	// ExternalID is empty if the provider never said whether it made it. Name is empty unless Pannier asked for it.
	ExternalID, Name string
	Context          map[string]string
	// Namespace is empty once that is deleted, as a later one of its name may be another team's.
	Namespace string
	// Class is the class that alone said where it is, if one did. Steered is as in Volume.
	Class   string
	Steered bool
	// MissingSince is when the provider's lists began to lack it.
	MissingSince time.Time
}

// Provenance returns that of the volume's disk.
func (v *Volume) Provenance() *Provenance {
	return &Provenance{
		Plugin: v.Plugin, Kind: ObjectDisk, ExternalID: v.ExternalID, Name: v.DiskName(), Context: v.Context,
		Namespace: v.Spec.Namespace, Class: v.SoleClass(), Steered: v.Steered,
	}
}

// Provenance returns that of the provider's snapshot.
func (s *Snapshot) Provenance() *Provenance {
	return &Provenance{
		Plugin: s.Key.Plugin, Kind: ObjectSnapshot, ExternalID: s.Provider.ExternalID, Name: s.Key.Name,
		Namespace: s.Volume.Namespace, Class: s.SoleClass,
	}
}

// IsOtherShare is Volume.IsOtherShare for two disks with one external ID.
func (p *Provenance) IsOtherShare(other *Provenance) bool {
	return p.Name == "" && other.Name == "" && contextsConflict(p.Context, other.Context)
}

func contextsConflict(a, b map[string]string) bool {
	if protocol := a["node_attach_driver"]; protocol == "iscsi" || protocol == "nvmeof" {
		return false // democratic-csi's disks, one of which may have many addresses
	}
	for key, value := range a {
		if theirs, ok := b[key]; ok && theirs != value {
			return true
		}
	}
	return false
}
