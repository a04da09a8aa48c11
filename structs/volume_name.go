package structs

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/structs/errs"
)

// ProviderName returns the name under which a job's volume is made. The same request always gets the same
// one, and a provider answers a name that it knows with the disk that it has: so a restored cluster finds again
// what it has forgotten. The generation is zero unless the provider has refused earlier ones.
func ProviderName(clusterID string, volume VolumeKey, generation int) string {
	return "pannier-" + uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s/%s/%d", clusterID, volume, generation)).String()
}

// ScopedName returns what a spec's name becomes at the provider, so that it can mean no disk of another namespace or
// cluster. It is never a ProviderName, as no volume's ID has a slash. The generation is zero unless earlier ones have changed hands.
func ScopedName(clusterID, namespace, name string, generation int) string {
	return ProviderName(clusterID, VolumeKey{namespace, "/" + name}, generation)
}

// DiskName returns the name that the provider is given, or "" for a registered volume.
func (v *Volume) DiskName() string {
	if !v.Created {
		return ""
	}
	return cmp.Or(v.ScopedName, v.Spec.Name)
}

// SourceKey returns the name by which a job that provisions the volume asks for it.
func (v *Volume) SourceKey() VolumeKey {
	return VolumeKey{v.Spec.Namespace, cmp.Or(v.BoundAs, v.Spec.ID)}
}

// FormerDisk is what is known of the last disk that a source name meant, while it means none or another.
type FormerDisk struct {
	Volume VolumeKey
	// Plugin and ExternalID name the disk that a node mounted after a restored backup was taken.
	Plugin     PluginID
	ExternalID string
	// DeletedNames counts the generations of the provider name that are known to have no disk, since DeletedAt.
	DeletedNames int
	DeletedAt    time.Time
	// SpentNames counts the generations whose disks have become other volumes by a swap.
	SpentNames int
}

// Differs reports whether the former disk, which may be nil, still exists and is not the volume's.
func (d *FormerDisk) Differs(v *Volume) bool {
	return d != nil && d.ExternalID != "" && (d.Plugin != v.Plugin || d.ExternalID != v.ExternalID)
}

// NameRefused reports whether the volume is a job's order, and the provider has said that its name is taken.
func (v *Volume) NameRefused() bool {
	if v.Creation == nil || !v.Creation.Provisioned || v.Deletion != nil {
		return false
	}
	p := v.Creation.Progress
	return !p.Unsettled() && p.Failure != nil && p.Failure.Err.Reason == errs.ReasonNameTaken
}

// AfterNameRefused says what to try next. Some providers never reuse the name of a deleted disk, so one that is
// known to be such is given up. Any other may belong to the job's own data, perhaps in another topology.
func (v *Volume) AfterNameRefused(clusterID string, former *FormerDisk) *Volume {
	if former != nil && former.DeletedNames > v.NameGeneration {
		return v.WithNextName(clusterID)
	}
	next, c := *v, *v.Creation
	if c.Refusals++; len(c.Places) > 0 && c.Refusals%len(c.Places) != 0 {
		c.Progress = c.Progress.resetBackoff()
	}
	next.Creation = &c
	return &next
}

// WithNextName returns a volume whose name was refused as one to be made, at once, under the next generation of it.
func (v *Volume) WithNextName(clusterID string) *Volume {
	next, c := *v, *v.Creation
	next.NameGeneration++
	next.Spec.Name = ProviderName(clusterID, v.Key(), next.NameGeneration)
	c.Progress.Failure = nil
	next.Creation = &c
	return &next
}
