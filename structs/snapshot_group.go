package structs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// The parameters of a snapshot whose plugin has ControllerInfo.Drafts.
const (
	// SnapshotDraft is "true" for a copy that is made while the volume is written, and is only of use to a later snapshot.
	SnapshotDraft = "draft"
	// SnapshotFromDraft names the draft whose data the snapshot takes over. Its caller keeps the volume's writers paused.
	SnapshotFromDraft = "from_draft"
)

// maxGroupName leaves room for the suffix of a MemberName.
const maxGroupName = MaxIDLength - 8

// MemberName returns the name of the snapshot of a group's volume at the index.
func MemberName(group string, index int) string { return group + "-" + strconv.Itoa(index) }

// IsGroup reports whether the row stands for a group snapshot, which has no data of its own.
func (s *Snapshot) IsGroup() bool { return len(s.Members) > 0 }

// CheckTogether returns nil if one call can name all the volumes. That call has one set of secrets, and those
// of two classes must not meet.
func CheckTogether(volumes []*Volume) error {
	if len(volumes) == 0 {
		return errs.Errorf(errs.Invalid, "a group snapshot needs a volume")
	}
	first := volumes[0]
	for i, v := range volumes {
		differ := func(in string) error {
			return errs.Errorf(errs.Invalid, "volumes %q and %q cannot be in one group snapshot: their %s differ", first.Spec.ID, v.Spec.ID, in)
		}
		switch {
		case v.Spec.Namespace != first.Spec.Namespace:
			return differ("namespaces")
		case v.Plugin != first.Plugin:
			return differ("plugins")
		case v.Folder() != first.Folder():
			return differ("nodes")
		case !maps.Equal(v.Settings().Secrets, first.Settings().Secrets):
			return differ("secrets")
		case slices.ContainsFunc(volumes[:i], func(earlier *Volume) bool { return earlier.ExternalID == v.ExternalID }):
			return errs.Errorf(errs.Invalid, "a group snapshot cannot have the disk of volume %q twice", v.Spec.ID)
		}
	}
	return nil
}

// NewGroupSnapshot returns a group snapshot of the volumes that is yet to be taken, and its members.
func NewGroupSnapshot(name string, volumes []*Volume, now time.Time) (group *Snapshot, members []*Snapshot, err error) {
	if err := cmp.Or(ValidateID("group snapshot name", name), CheckTogether(volumes)); err != nil {
		return nil, nil, err
	}
	if len(name) > maxGroupName {
		return nil, nil, errs.Errorf(errs.Invalid, "group snapshot name is %d bytes long; the limit is %d", len(name), maxGroupName)
	}
	first := volumes[0]
	group = &Snapshot{
		Key: SnapshotKey{first.Plugin, name}, Volume: VolumeKey{Namespace: first.Spec.Namespace}, Orphan: true,
		Secrets: first.Settings().Secrets, Phase: SnapshotCreating, Progress: Progress{Since: now},
	}
	group.Volume = group.WorkerKey()
	for i, v := range volumes {
		member, err := NewSnapshot(v, MemberName(name, i), nil, nil, now)
		if err != nil {
			return nil, nil, err
		}
		member.Group, member.Secrets, member.SoleClass = name, nil, v.SoleClass()
		group.Members, members = append(group.Members, v.Key()), append(members, member)
		group.ClassSecrets = group.ClassSecrets || v.Origin.HasCredentials()
	}
	return group, members, nil
}

// Following returns a member in the phase of its group.
func (s *Snapshot) Following(group *Snapshot) *Snapshot {
	if s.Phase == group.Phase {
		return s
	}
	next := *s
	next.Phase = group.Phase
	return &next
}
