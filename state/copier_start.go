package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// StartCopier has an order carried out. A repeat does nothing.
type StartCopier struct{ Order structs.CopierOrder }

func (c *StartCopier) apply(tx *txn) error { return tx.startCopier(c.Order) }

// startCopier writes nothing if it fails.
func (tx *txn) startCopier(order structs.CopierOrder) error {
	if tx.Copier(order.Key) != nil {
		return nil
	}
	terms, err := tx.copierTerms(&order)
	if err != nil {
		return err
	}
	if err := cmp.Or(order.Validate(), tx.checkCopierVolumes(&order)); err != nil {
		return err
	}
	node, err := tx.nodeForCopier(&order, terms.Repository)
	if err != nil {
		return err
	}
	name := fmt.Appendf(nil, "%s/%d/%d/%s/%s", tx.header.ClusterID, tx.header.Epoch, tx.changes.Index, order.Key.Namespace, order.Key.Name)
	c := &structs.Copier{Order: order, Alloc: structs.AllocID(uuid.NewSHA1(uuid.Nil, name).String()), Phase: structs.CopierWaiting}
	for i, wanted := range order.Volumes {
		if snapshot := tx.VolumeSnapshot(wanted.Snapshot); snapshot != nil {
			source, k := tx.Volume(structs.VolumeKey{Namespace: order.Key.Namespace, ID: wanted.Volume}), c.Mounted(i)
			name := structs.ProviderName(tx.header.ClusterID, k, 0)
			tx.putVolume(source.HelperFrom(snapshot, k.ID, name, wanted.Capability, c.Alloc, tx.helperPlaces(source, node), tx.now))
		}
	}
	tx.putCopier(c)
	jobs.put(tx, workload.NewCopierJob(c, terms, tx.now))
	return nil
}

func (s *Snapshot) copierTerms(order *structs.CopierOrder) (terms workload.CopierTerms, err error) {
	terms.Lease, terms.OutlastsDrain = structs.CopierLease, s.outlastsDrain(order)
	if !order.Kind.Moves() {
		if terms.Repository, err = s.NeedRepository(order.RepositoryKey()); err == nil {
			err = s.NeedRepositorySecrets(terms.Repository)
		}
	} else if writer := s.Alloc(order.Shares); writer != nil && writer.Group().StopOnClientAfter > 0 {
		// A sender keeps the writer's mounts beyond its end, and must not keep them beyond its lease.
		terms.Lease = min(terms.Lease, writer.Group().StopOnClientAfter)
	}
	return terms, err
}

// outlastsDrain reports whether the copier is a sender, or backs up volumes that no other node can read.
func (s *Snapshot) outlastsDrain(order *structs.CopierOrder) bool {
	return order.Kind == structs.CopySend || order.Kind == structs.CopyBackup && slices.ContainsFunc(order.Volumes, func(v structs.CopierVolume) bool {
		return s.FolderOfVolume(s.Volume(structs.VolumeKey{Namespace: order.Key.Namespace, ID: v.Volume})) != ""
	})
}

func (s *Snapshot) checkCopierVolumes(order *structs.CopierOrder) error {
	writer := s.Alloc(order.Shares)
	if order.Shares != "" && (writer == nil || !writer.Live() || writer.Namespace != order.Key.Namespace) {
		return errs.Failed(errs.ReasonCopierStopped, "allocation %s is no longer running", order.Shares.Short())
	}
	for _, wanted := range order.Volumes {
		v, err := s.NeedVolume(structs.VolumeKey{Namespace: order.Key.Namespace, ID: wanted.Volume})
		if err != nil {
			return err
		}
		snapshot := s.VolumeSnapshot(wanted.Snapshot)
		switch claim := s.Claim(structs.ClaimKey{Volume: v.Key(), Alloc: order.Shares}); {
		case !v.Supports(wanted.Capability):
			return errs.Errorf(errs.Invalid, "volume %q lacks the capability (%s)", v.Spec.ID, wanted.Capability)
		case writer != nil && (claim == nil || claim.State != structs.ClaimTaken || claim.Access.Capability != wanted.Capability):
			return errs.Errorf(errs.Conflict, "allocation %s does not hold volume %q in that way", writer.ID.Short(), v.Spec.ID)
		case wanted.Snapshot == structs.SnapshotKey{}:
		case snapshot == nil || snapshot.Volume.Namespace != order.Key.Namespace || snapshot.Key.Plugin != v.Plugin:
			return errs.Errorf(errs.NotFound, "volume %q has no snapshot %.140q", v.Spec.ID, wanted.Snapshot.Name)
		case snapshot.Phase != structs.SnapshotReady:
			return errs.Errorf(errs.Conflict, "snapshot %q is %s", snapshot.Key.Name, snapshot.Phase)
		}
	}
	return nil
}

// CopierExcludes says why the node cannot run the job, if that is a copier's, or returns "".
func (s *Snapshot) CopierExcludes(job *workload.Job, node *structs.Node) string {
	if !job.IsCopier() {
		return ""
	}
	c := s.CopierOf(structs.CopierAlloc(job.ID))
	if c == nil || c.Ended() {
		return "the copier has ended"
	}
	return s.orderExcludes(&c.Order, s.Repository(c.Order.RepositoryKey()), node)
}

func (s *Snapshot) orderExcludes(order *structs.CopierOrder, r *structs.Repository, node *structs.Node) string {
	if writer := s.Alloc(order.Shares); writer != nil && writer.Node != node.ID {
		return "the volumes are mounted on node " + writer.Node.Short()
	}
	switch {
	case order.Node != "" && order.Node != node.ID:
		return "the volumes are to go to node " + order.Node.Short()
	case order.Kind.Moves():
		return MoveExcludes(node)
	}
	return s.RepositoryExcludes(r, node)
}

// nodeForCopier returns a node that could run the copier, if possible one that reaches its volumes. The scheduler may choose another.
func (s *Snapshot) nodeForCopier(order *structs.CopierOrder, r *structs.Repository) (*structs.Node, error) {
	candidates, pinned, outlastsDrain := s.Nodes(Page{}), s.onlyNodeFor(order, r), s.outlastsDrain(order)
	switch node := s.Node(pinned); {
	case pinned == "":
	case node != nil:
		candidates = slices.Values([]*structs.Node{node})
	case r != nil:
		return nil, errs.Failed(errs.ReasonRepositoryUnreachable, "repository %q is a folder on node %s, which has left the cluster", r.Name, pinned.Short())
	default:
		return nil, errs.Failed(errs.ReasonCopierStuck, "node %s has left the cluster", pinned.Short())
	}
	var fallback *structs.Node
	var reasons queue[string]
	reason := errs.ReasonCopierStuck
	for node := range candidates {
		why := s.orderExcludes(order, r, node)
		switch pool := cmp.Or(order.NodePool, workload.EveryPool); {
		case pinned == "" && pool != workload.EveryPool && pool != cmp.Or(node.Info.Pool, workload.DefaultPool):
			reasons.add("it is outside node pool " + pool)
		case !workload.TakesCopiers(node, outlastsDrain):
			reasons.add("it is down or being drained")
		case why != "":
			if reasons.add(why); r != nil && node.Has(structs.FeatureCopier) && node.Info.Attributes[structs.ResticAttribute] == "" {
				reason = errs.ReasonNoRestic
			}
		case s.reachesAll(order, node):
			return node, nil
		default:
			fallback = cmp.Or(fallback, node)
		}
	}
	why := cmp.Or(strings.Join(reasons.items[:min(len(reasons.items), maxNamed)], "; or "), "there is none")
	switch {
	case fallback != nil:
		return fallback, nil
	case pinned != "":
		return nil, errs.Failed(reason, "only node %s (%s) could run the copier, but %s", pinned.Short(), s.Node(pinned).Info.Name, why)
	}
	return nil, errs.Failed(reason, "no node can run the copier: %s", why)
}

// onlyNodeFor returns "" if the copier may run on several.
func (s *Snapshot) onlyNodeFor(order *structs.CopierOrder, r *structs.Repository) structs.NodeID {
	switch writer := s.Alloc(order.Shares); {
	case writer != nil:
		return writer.Node
	case r != nil:
		return r.Node
	case order.Kind == structs.CopySend:
		for _, v := range order.Volumes {
			if folder := s.FolderOfVolume(s.Volume(structs.VolumeKey{Namespace: order.Key.Namespace, ID: v.Volume})); folder != "" && s.NodeWithFolder(folder) != nil {
				return s.NodeWithFolder(folder).ID
			}
		}
	}
	return order.Node
}

func (s *Snapshot) reachesAll(order *structs.CopierOrder, node *structs.Node) bool {
	return !slices.ContainsFunc(order.Volumes, func(wanted structs.CopierVolume) bool {
		v := s.Volume(structs.VolumeKey{Namespace: order.Key.Namespace, ID: wanted.Volume})
		instance := s.Instance(v.Plugin, structs.PluginNode, node.ID)
		return instance == nil || instance.NodeInfo == nil || !instance.NodeInfo.Topology.Reaches(v.Topologies)
	})
}

// helperPlaces has all of a copier's helper volumes made where one node reaches them.
func (s *Snapshot) helperPlaces(source *structs.Volume, node *structs.Node) []structs.Topology {
	plugin, instance := s.Plugin(source.Plugin), s.Instance(source.Plugin, structs.PluginNode, node.ID)
	switch {
	case plugin == nil || plugin.Controller == nil || !plugin.Controller.Topology:
		return nil
	case instance == nil || instance.NodeInfo == nil || len(instance.NodeInfo.Topology) == 0:
		return source.Topologies
	}
	return []structs.Topology{instance.NodeInfo.Topology}
}
