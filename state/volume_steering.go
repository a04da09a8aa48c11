package state

import (
	"maps"
	"slices"

	"github.com/pannier-io/pannier/structs"
)

// steer returns the volume after the caller has written the key, which may be empty. See structs.Volume.Steer.
func steer(v *structs.Volume, caller structs.Caller, key string) (*structs.Volume, error) {
	if caller.MaySteer() {
		return v, nil
	}
	return v.Steer(key)
}

// steeringKey names something in a changed or new row that could send a class's credentials elsewhere, or returns "".
func (s *Snapshot) steeringKey(before, after *structs.Volume) string {
	if !after.IsNew() {
		if !maps.Equal(before.Context, after.Context) {
			return "context"
		}
		return after.Spec.Settings.SteeringKey(before.Spec.Settings, after.Origin)
	}
	switch source := after.Source; {
	case !after.Created && !s.madeByClassOf(after, s.remembered(after.Provenance())):
		return "external_id"
	case source.VolumeID != "" && !s.madeByClassOf(after, s.Provenances(after.Plugin, structs.ObjectDisk, source.VolumeID)):
		return "clone_id"
	case source.SnapshotID != "" && !s.madeByClassOf(after, s.Provenances(after.Plugin, structs.ObjectSnapshot, source.SnapshotID)):
		return "snapshot_id"
	case !s.knowsPlaces(after):
		return "topology_request"
	}
	return after.Spec.Settings.SteeringKey(structs.VolumeSettings{}, after.Origin)
}

// madeByClassOf reports whether a disk or snapshot is where the volume's class, or one with the same credentials, put it.
func (s *Snapshot) madeByClassOf(v *structs.Volume, known []*structs.Provenance) bool {
	return len(known) > 0 && !slices.ContainsFunc(known, func(p *structs.Provenance) bool {
		sameClass := p.Class != "" && (p.Class == v.SoleClass() || v.Origin.SameCredentials(s.Class(p.Class)))
		return !sameClass || !v.Created && !maps.Equal(p.Context, v.Context)
	})
}

// knowsPlaces reports whether each topology that the spec asks for is one of its class's, or has a node.
func (s *Snapshot) knowsPlaces(v *structs.Volume) bool {
	var offered []structs.Topology
	if v.Origin != nil {
		offered = slices.Concat(v.Origin.Settings.Topology.Required, v.Origin.Settings.Topology.Preferred)
	}
	asked := v.Spec.Settings.Topology
	return !slices.ContainsFunc(slices.Concat(asked.Required, asked.Preferred), func(place structs.Topology) bool {
		there := func(i *structs.PluginInstance) bool { return i.NodeInfo != nil && i.NodeInfo.Topology.Within(place) }
		return !slices.ContainsFunc(offered, func(t structs.Topology) bool { return t.Within(place) }) &&
			firstOf(filter(s.Instances(v.Plugin, structs.PluginNode), there)) == nil
	})
}

func anySteered(known []*structs.Provenance) bool {
	return slices.ContainsFunc(known, func(p *structs.Provenance) bool { return p.Steered })
}

// markClassSecrets works out, for the snapshots of format 1, what later ones note when they are taken.
func (tx *txn) markClassSecrets() {
	for old := range snapshots.all(&tx.Snapshot) {
		next := *old
		if v := tx.Volume(old.Volume); old.Of(v) {
			next.SoleClass, next.ClassSecrets = v.SoleClass(), v.Origin.HasCredentials()
		}
		if next.SoleClass == "" {
			next.SoleClass = tx.classBySecrets(old)
		}
		for class := range classes.all(&tx.Snapshot) {
			for key, value := range class.Settings.Secrets {
				next.ClassSecrets = next.ClassSecrets || value != "" && old.Secrets[key] == value
			}
		}
		if next.SoleClass != "" || next.ClassSecrets {
			snapshots.put(tx, &next)
		}
	}
}

// classBySecrets names the class of which the snapshot was taken with all secrets, or returns "". Wherever its ID
// points, those have been there already. Of several, it takes the one with the most.
func (s *Snapshot) classBySecrets(snapshot *structs.Snapshot) (name string) {
	most := 0
	for class := range classes.all(s) {
		secrets := class.Settings.Secrets
		if class.Settings.Plugin == snapshot.Key.Plugin && len(secrets) > most && maps.Equal(structs.Overlay(snapshot.Secrets, secrets), snapshot.Secrets) {
			name, most = class.Name, len(secrets)
		}
	}
	return name
}
