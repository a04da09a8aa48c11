package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// freshVolume returns the new disk for a source, if the caller could have made such a volume by hand. spec has no settings yet.
func (c *StartRestore) freshVolume(s *Snapshot, spec structs.VolumeSpec, source RestoreSource, now time.Time) (v *structs.Volume, err error) {
	model := s.Source(structs.VolumeKey{Namespace: spec.Namespace, ID: source.name()})
	var snapshot *structs.Snapshot
	if c.Repository == "" {
		snapshot = s.VolumeSnapshot(source.Snapshot)
		if snapshot == nil || snapshot.Volume.Namespace != spec.Namespace || snapshot.Phase != structs.SnapshotReady {
			return nil, errs.Errorf(errs.Conflict, "its snapshot %.140q has been deleted", source.Snapshot.Name)
		}
		if model == nil || model.Plugin != snapshot.Key.Plugin {
			model = s.Volume(snapshot.Volume) // it has moved to another plugin, and left this disk behind
		}
		spec.SnapshotID, spec.CapacityMin = snapshot.Provider.ExternalID, max(spec.CapacityMin, snapshot.Provider.Size)
	}
	v, err = diskChoice{Class: c.Class, Plugin: c.Plugin, Secrets: c.Secrets, Caller: c.Caller}.order(s, model, spec, source, now)
	switch {
	case err != nil:
		return nil, err
	case snapshot != nil && snapshot.Key.Plugin != v.Plugin:
		return nil, errs.Errorf(errs.Invalid, "only plugin %q can read its snapshot: for another plugin, take a backup to a repository", snapshot.Key.Plugin)
	}
	return v, s.checkFresh(v)
}

// diskChoice is what a caller says of a new disk. Without a class or a plugin, it is like the old one.
type diskChoice struct {
	Class   string
	Plugin  structs.PluginID
	Secrets structs.Secrets
	Caller  structs.Caller
}

// order takes the volume that the disk is for, which may be nil.
func (c diskChoice) order(s *Snapshot, model *structs.Volume, spec structs.VolumeSpec, source RestoreSource, now time.Time) (*structs.Volume, error) {
	if model != nil && !model.Vacant() && cmp.Or(c.Plugin, model.Plugin) == model.Plugin && cmp.Or(c.Class, model.Class) == model.Class {
		return c.likeModel(s, model, spec, now)
	}
	return c.fromManifest(s, spec, source, now)
}

// checkFresh readies a new disk's row, or refuses it.
func (s *Snapshot) checkFresh(v *structs.Volume) error {
	// A refusal then stays on record, for the replacement to fail with.
	v.Creation.Provisioned = true
	_, err := s.Plugin(v.Plugin).Allows(nil, v)
	return cmp.Or(err, s.NeedSecrets(v.Settings().Secrets, v.Settings().MountOptions.Flags), s.checkUnique(v))
}

// likeModel gives the new disk the settings and credentials of a volume that exists, and takes none from the backup.
func (c diskChoice) likeModel(s *Snapshot, model *structs.Volume, spec structs.VolumeSpec, now time.Time) (*structs.Volume, error) {
	v := model.Successor(spec, now)
	v.Source.SnapshotID, v.Spec.Settings.Secrets = spec.SnapshotID, structs.Overlay(v.Spec.Settings.Secrets, c.Secrets)
	if len(c.Secrets) > 0 {
		v.Spec.Settings.SecretsFrom = nil // which would undo them
	}
	key := c.Secrets.SteeringKey()
	if id := spec.SnapshotID; id != "" && v.Origin.HasCredentials() && !s.madeByClassOf(v, s.Provenances(v.Plugin, structs.ObjectSnapshot, id)) {
		key = "snapshot_id"
	}
	return steer(v, c.Caller, key)
}

// fromManifest orders the new disk as the caller says or, failing that, as the backup does.
func (c diskChoice) fromManifest(s *Snapshot, spec structs.VolumeSpec, source RestoreSource, now time.Time) (*structs.Volume, error) {
	recorded, class := source.spec(spec.Namespace).Settings, s.Class(source.Volume.Class)
	switch {
	case c.Class != "" || c.Plugin != "" && c.Plugin != recorded.Plugin:
		spec.Class, recorded = c.Class, structs.VolumeSettings{Plugin: c.Plugin}
	case class != nil && (c.Plugin == "" || c.Plugin == class.Settings.Plugin):
		spec.Class, recorded = class.Name, beyondClass(recorded, class.Settings)
	}
	// The places of another cluster mean nothing here.
	recorded.Topology = structs.TopologyRequest{}
	if spec.Settings = recorded; spec.Class == "" && s.Plugin(recorded.Plugin) == nil {
		return nil, errs.Errorf(errs.Invalid, "there is no CSI plugin named %.140q: start it, or name a class or another plugin", recorded.Plugin)
	}
	spec.Settings.Secrets, spec.Settings.SecretsFrom = c.Secrets, nil
	order := structs.VolumeOrder{Spec: spec, Create: true, Source: structs.ContentSource{SnapshotID: spec.SnapshotID}, Caller: c.Caller}
	_, v, err := s.Preview(order, now)
	if err != nil {
		return nil, err
	}
	// Whoever can write to the repository wrote these, whatever the caller's own rights.
	if v, err = v.Steer(recorded.SteeringKey(structs.VolumeSettings{}, v.Origin)); err != nil {
		return nil, errs.Errorf(errs.Denied, "Permission denied: the backup's settings could send the credentials of class %q elsewhere: name the class to restore without them", spec.Class)
	}
	return v, nil
}

// beyondClass returns what a backup says of a volume that its class, as it is today, does not say.
func beyondClass(recorded, class structs.VolumeSettings) (own structs.VolumeSettings) {
	if recorded.Plugin != class.Plugin {
		return own
	}
	without := func(all, given map[string]string) map[string]string {
		rest := maps.Clone(all)
		maps.DeleteFunc(rest, func(key, _ string) bool { _, ok := given[key]; return ok })
		return rest
	}
	own.Parameters, own.MutableParameters = without(recorded.Parameters, class.Parameters), without(recorded.MutableParameters, class.MutableParameters)
	if class.MountOptions.FSType == "" {
		own.MountOptions.FSType = recorded.MountOptions.FSType
	}
	return own
}

// fillsWith returns the mount options of the job that will use the new disk, so that it gets the file system which that asks for.
func (s *Snapshot) fillsWith(fresh *structs.Volume, name string, source RestoreSource) structs.MountOptions {
	options := structs.MountOptions{FSType: source.JobFSType}
	if request := s.requestFor(structs.VolumeKey{Namespace: fresh.Spec.Namespace, ID: name}); request != nil {
		options = request.MountOptions
	}
	return optionsFor(fresh, options, source.Volume.Plugin)
}

// optionsFor returns those of a job's mount options, meant for a disk of the plugin, that may go with the new one.
func optionsFor(fresh *structs.Volume, options structs.MountOptions, meantFor structs.PluginID) structs.MountOptions {
	// Flags that say more may be meant for another provider, or lead a class's credentials astray.
	sameProvider := fresh.Plugin == meantFor && !fresh.Origin.HasCredentials()
	if !sameProvider && (structs.MountOptions{Flags: options.Flags}).SteeringKey() != "" {
		options.Flags = nil
	}
	if !sameProvider && options.SteeringKey() != "" {
		options.FSType = ""
	}
	return options
}

// place has all the new disks made where one node can reach them: if possible, the one that uses the volumes now.
func (c *StartRestore) place(s *Snapshot, plan *ReplacementPlan) error {
	var best *structs.Node
	bestRank, why := -1, "no node runs its plugin"
	for instance := range s.Instances(plan.Fresh[0].Plugin, structs.PluginNode) {
		node := s.Node(instance.Node)
		if c.Node != "" && node.ID != c.Node {
			continue
		}
		if lacks := c.lacks(s, plan, node); lacks != "" {
			why = "node " + node.Info.Name + ": " + lacks
		} else if rank := c.nearness(s, node); rank > bestRank {
			best, bestRank = node, rank
		}
	}
	if best == nil {
		return errs.Errorf(errs.Conflict, "no node can take the new disks: %s", why)
	}
	s.placeNear(best, plan.Fresh)
	return nil
}

// placeNear has the new disks made where the node reaches them.
func (s *Snapshot) placeNear(node *structs.Node, fresh []*structs.Volume) {
	for _, v := range fresh {
		if s.Plugin(v.Plugin).Controller.Topology {
			if place := s.Instance(v.Plugin, structs.PluginNode, node.ID).NodeInfo.Topology; len(place) > 0 {
				v.Creation.Places = []structs.Topology{place}
			}
		}
	}
}

// lacks says why the node could not restore the new disks, or returns "".
func (c *StartRestore) lacks(s *Snapshot, plan *ReplacementPlan, node *structs.Node) string {
	r := s.Repository(c.repositoryKey())
	if lacks := s.cannotFill(node, plan.Fresh); lacks != "" || r == nil {
		return lacks
	}
	return s.RepositoryExcludes(r, node)
}

// cannotFill says why the node could not mount the new disks, or returns "".
func (s *Snapshot) cannotFill(node *structs.Node, fresh []*structs.Volume) string {
	if !workload.TakesCopiers(node, false) {
		return "it is down or being drained"
	}
	for _, v := range fresh {
		switch instance := s.Instance(v.Plugin, structs.PluginNode, node.ID); {
		case !s.InstanceHealthy(instance):
			return "it has no healthy plugin " + string(v.Plugin)
		case !instance.NodeInfo.Topology.Reaches(v.Settings().Topology.Required):
			return "it is outside the topology of class " + v.Class
		}
	}
	return s.diskLacks(node, fresh)
}

// nearness ranks a node: by whether it takes jobs, then by the backup's volumes that it uses, then by those that it can reach.
func (c *StartRestore) nearness(s *Snapshot, node *structs.Node) (rank int) {
	if node.Schedulable() {
		rank = (len(c.Sources) + 2) * (len(c.Sources) + 2)
	}
	for _, source := range c.Sources {
		v := s.Source(structs.VolumeKey{Namespace: c.Key.Namespace, ID: source.name()})
		if v == nil {
			continue
		}
		if instance := s.Instance(v.Plugin, structs.PluginNode, node.ID); s.InstanceHealthy(instance) && instance.NodeInfo.Topology.Reaches(v.Topologies) {
			rank++
		}
		if slices.ContainsFunc(slices.Collect(s.ClaimsAt(v.Key(), node.ID)), func(c *structs.Claim) bool { return c.State <= structs.ClaimTaken }) {
			rank += len(c.Sources) + 1
		}
	}
	return rank
}
