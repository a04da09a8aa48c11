package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

// anyOthers reports whether one of them is not the namespace's.
func anyOthers(namespace string, owners []*structs.Provenance) bool {
	return slices.ContainsFunc(owners, func(p *structs.Provenance) bool { return p.Namespace != namespace })
}

// BelongsElsewhere reports whether the provider's disk or snapshot is, or last was, another namespace's.
func (s *Snapshot) BelongsElsewhere(namespace string, plugin structs.PluginID, kind structs.ObjectKind, id string) bool {
	return anyOthers(namespace, s.Provenances(plugin, kind, id))
}

// ChangesHands reports whether the volume's disk was last another namespace's.
func (s *Snapshot) ChangesHands(v *structs.Volume) bool {
	return anyOthers(v.Spec.Namespace, s.remembered(v.Provenance()))
}

// checkTaking refuses a tenant what is another namespace's and, unless it may adopt, what is not known to be its own.
func checkTaking(caller structs.Caller, field, id string, own, others bool) error {
	switch {
	case !caller.MayAdopt() && (others || !own):
		return errs.Errorf(errs.Denied, "Permission denied: %s %.140q is not known to be this namespace's, so this needs %s", field, id, acl.AdoptVolume)
	case caller.Tenant && others:
		return errs.Errorf(errs.Denied, "Permission denied: %s %.140q came from another namespace, and only a management token can hand it over", field, id)
	}
	return nil
}

// CheckAccess returns nil if the caller may read or delete the provider's disk or snapshot on behalf of the namespace.
func (s *Snapshot) CheckAccess(caller structs.Caller, namespace string, plugin structs.PluginID, kind structs.ObjectKind, id string) error {
	if id == "" || s.Format() == 1 {
		return nil
	}
	owners := s.Provenances(plugin, kind, id)
	return checkTaking(caller, string(kind), id, len(owners) > 0, anyOthers(namespace, owners))
}

// own settles which disk a changed or new row means, and checks that the caller may have that one.
func (s *Snapshot) own(before, after *structs.Volume, caller structs.Caller) error {
	namespace := after.Spec.Namespace
	switch {
	case s.Format() == 1:
	case after.IsNew() && after.Created:
		after.ScopedName = s.scopedName(after, caller)
		return cmp.Or(
			s.CheckAccess(caller, namespace, after.Plugin, structs.ObjectDisk, after.Source.VolumeID),
			s.CheckAccess(caller, namespace, after.Plugin, structs.ObjectSnapshot, after.Source.SnapshotID))
	case after.IsNew():
		// To some drivers the context says more of which disk is meant than the ID does.
		rows := s.remembered(after.Provenance())
		if !caller.MayAdopt() && len(after.Context) == 0 && len(rows) == 1 {
			after.Context = rows[0].Context
		}
		same := slices.ContainsFunc(rows, func(p *structs.Provenance) bool { return p.ExternalID != "" && maps.Equal(p.Context, after.Context) })
		others := anyOthers(namespace, append(rows, s.unanswered(after.Plugin, structs.ObjectDisk, after.ExternalID)...))
		return checkTaking(caller, "with this context, external_id", after.ExternalID, same, others)
	case !maps.Equal(before.Context, after.Context):
		return checkTaking(caller, "with the new context, external_id", after.ExternalID, false, s.ChangesHands(after))
	}
	return nil
}

// scopedName returns a name that only the volume's namespace can ask for, or "" if the provider is to be given the spec's.
// A provider answers a name that it knows with the disk that it has, and some fill that from the source. So the choice is made before any call.
func (s *Snapshot) scopedName(v *structs.Volume, caller structs.Caller) string {
	if v.Creation.Provisioned {
		return ""
	}
	namespace := v.Spec.Namespace
	owners := func(name string) (own, others bool) {
		named := slices.Collect(s.rememberedByName(v.Plugin, structs.ObjectDisk, name))
		others = anyOthers(namespace, named) || s.BelongsElsewhere(namespace, v.Plugin, structs.ObjectDisk, name)
		return !others && slices.ContainsFunc(named, func(p *structs.Provenance) bool { return p.ExternalID != "" }), others
	}
	if other := volumes.first(s, "name", keyOf(string(v.Plugin), v.Spec.Name)); other != nil && other.Key() != v.Key() &&
		(other.Spec.Namespace == namespace || caller.MayAdopt()) {
		return "" // checkUnique says that it is taken
	}
	scoped, leftScoped := "", false
	for generation, taken := 0, true; taken; generation++ {
		scoped = structs.ScopedName(s.ClusterID(), namespace, v.Spec.Name, generation)
		leftScoped, taken = owners(scoped)
	}
	left, taken := owners(v.Spec.Name)
	mayName := !caller.Tenant || caller.Adopts && v.Spec.SnapshotID == "" && v.Spec.CloneID == ""
	if !leftScoped && (left || mayName && !taken) {
		return ""
	}
	return scoped
}

// checkAnswer refuses a disk with which the provider has answered a create, if it is one that the volume must not have.
func (s *Snapshot) checkAnswer(v *structs.Volume) error {
	rows := s.remembered(v.Provenance())
	switch {
	case anyOthers(v.Spec.Namespace, rows):
		return errs.Errorf(errs.Conflict, "the provider answered with a disk that came from another namespace")
	case anySteered(rows) && v.Origin.HasCredentials():
		return errs.Errorf(errs.Conflict, "the provider answered with an earlier disk, whose settings are not those of class %q", v.Origin.Name)
	}
	return s.checkUnique(v)
}

// checkSnapshotAnswer is checkAnswer for a snapshot. Not every driver compares the source with that of the snapshot that has the name.
func (s *Snapshot) checkSnapshotAnswer(snapshot *structs.Snapshot, made *structs.ProviderSnapshot) error {
	namespace, plugin := snapshot.Volume.Namespace, snapshot.Key.Plugin
	if s.BelongsElsewhere(namespace, plugin, structs.ObjectSnapshot, made.ExternalID) {
		return errs.Errorf(errs.Conflict, "the provider answered with a snapshot that came from another namespace")
	}
	// Some providers' IDs ignore case.
	if source := made.ExternalVolumeID; source != "" && !strings.EqualFold(source, snapshot.Provider.ExternalVolumeID) {
		if owners := s.Provenances(plugin, structs.ObjectDisk, source); len(owners) == 0 || anyOthers(namespace, owners) {
			return errs.Errorf(errs.Conflict, "the provider answered with a snapshot of a disk that is not known to be this namespace's")
		}
	}
	return nil
}

// nameTaken turns the refusal of a provider's answer into the failure of its call. Nothing is kept of that answer, so nothing of it is deleted.
func (tx *txn) nameTaken(refusal error) *structs.Failure {
	return structs.Failed(nil, &errs.Error{Class: errs.Infeasible, Reason: errs.ReasonNameTaken, Message: refusal.Error()}, tx.now, 0)
}
