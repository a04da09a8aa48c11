package volumes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Detach tries a volume's detach from a node at once, and says what came
// of it or why it cannot be. node may be a prefix, or the name, of a node that is gone.
func (s *Service) Detach(ctx context.Context, key structs.VolumeKey, node structs.NodeID, force bool) (Result, error) {
	snap := s.cluster.Snapshot()
	v, err := snap.NeedVolume(key)
	if err != nil {
		return Result{}, err
	}
	id, err := findUser(snap, key, string(node))
	if id == "" && !force && snap.Unlocated(v) && errs.ClassOf(err) != errs.Invalid {
		return s.detachUnrecorded(ctx, snap, v, string(node))
	}
	if err != nil || id == "" {
		return Result{Volume: v, Index: snap.Index()}, err
	}
	if !force {
		snap = s.awaitBriefly(ctx, func(snap *state.Snapshot) bool {
			return s.checkDetach(snap, key, id) == nil || inUseOn(snap, key, id) != nil
		})
		if err := s.checkDetach(snap, key, id); err != nil {
			return Result{}, err
		}
	}
	changes, result, err := s.commitAndWait(ctx, key, &state.DetachVolume{Volume: key, Node: id, Force: force}, func(f *outcomeWatch, snap *state.Snapshot) (bool, error) {
		if force || snap.Attachment(key, id) == nil {
			return true, nil
		}
		return false, cmp.Or(f.refused(structs.StepControllerUnpublish), s.checkDetach(snap, key, id))
	})
	if err != nil {
		return result, err
	}
	result.Changes = []string{"detached from node " + id.Short()}
	if force {
		result.Changes, result.Warnings = []string{"abandoned on node " + id.Short()}, abandoned(changes)
	}
	return result, nil
}

// detachUnrecorded is for a volume that may have been moved since a restored backup was taken. A word
// that names no node is taken for the provider's ID of a machine, and for the operator's word that it is not writing.
func (s *Service) detachUnrecorded(ctx context.Context, snap *state.Snapshot, v *structs.Volume, word string) (Result, error) {
	found := slices.Collect(snap.NodesNamed(word))
	if len(found) == 0 {
		found = slices.Collect(snap.Nodes(state.Page{Prefix: word}))
	}
	for instance := range snap.Instances(v.Plugin, structs.PluginNode) {
		if len(found) == 0 && instance.NodeInfo != nil && instance.NodeInfo.ExternalNodeID == word {
			found = append(found, snap.Node(instance.Node))
		}
	}
	key, id := v.Key(), structs.NodeID(word)
	search := &state.SearchVolume{Volume: key}
	switch {
	case len(found) > 1:
		return Result{}, errAmbiguousNode(word, found[0].ID, found[1].ID)
	case len(found) == 1 && snap.Attachment(key, found[0].ID) != nil:
		return s.Detach(ctx, key, found[0].ID, false)
	case len(found) == 1:
		id = found[0].ID
		search.Nodes, search.Rules = []structs.NodeID{id}, s.watcher.Conditions().Rules(snap, v.Plugin)
		if fence := snap.AwaitedFence(v, found[0], search.Rules); snap.Awaits(v, found[0]) && !fence.Due(s.cluster.Now()) {
			return Result{}, errs.Errorf(errs.Conflict, "volume %q was not detached: node %s may have mounted it since the restored backup was taken; %s", key.ID, id.Short(), fence)
		}
	case id == structs.EveryNode || structs.ValidateExternalID("node", word) != nil:
		return Result{}, errs.Errorf(errs.Invalid, "%.140q is neither a node nor the provider's ID of one", word)
	default:
		search.ExternalNodeID = word
	}
	changes, result, err := s.commitAndWait(ctx, key, search, func(f *outcomeWatch, snap *state.Snapshot) (bool, error) {
		return snap.Attachment(key, id) == nil, f.refused(structs.StepControllerUnpublish)
	})
	switch {
	case err != nil || len(changes.Attachments) == 0:
	case search.ExternalNodeID != "":
		result.Changes = []string{fmt.Sprintf("asked the provider to detach it from its machine %q", word)}
		result.Warnings = []string{fmt.Sprintf("%q is no node, and was taken for the provider's ID of a machine. A provider may also agree if it has no such machine.", word)}
	default:
		result.Changes = []string{"detached from node " + word}
	}
	return result, err
}

func errAmbiguousNode(word string, one, other structs.NodeID) error {
	return errs.Errorf(errs.Invalid, "node %q could be %s or %s: give its whole ID", word, one, other)
}

// findUser looks among the volume's own rows, which outlive the node's. It returns "" for a node that does not use it.
func findUser(snap *state.Snapshot, key structs.VolumeKey, word string) (structs.NodeID, error) {
	if word == "" {
		return "", errs.Errorf(errs.Invalid, "node is required")
	}
	users := map[structs.NodeID]string{}
	for a := range snap.Attachments(key) {
		users[a.Node] = a.NodeName
	}
	for claim := range snap.Claims(key) {
		users[claim.Node] = claim.NodeName
	}
	// A name such as "db" is also the start of some IDs, so it has to win.
	named := len(slices.Collect(snap.NodesNamed(word))) > 0 || slices.Contains(slices.Collect(maps.Values(users)), word)
	found := slices.DeleteFunc(slices.Sorted(maps.Keys(users)), func(id structs.NodeID) bool {
		return named && users[id] != word || !named && !strings.HasPrefix(string(id), word)
	})
	switch {
	case len(found) > 1:
		return "", errAmbiguousNode(word, found[0], found[1])
	case len(found) == 1:
		return found[0], nil
	case named || len(slices.Collect(snap.Nodes(state.Page{Prefix: word}))) > 0:
		return "", nil
	}
	return "", errs.Errorf(errs.NotFound, "node %.140q not found, and volume %q is attached to none by that name", word, key.ID)
}

func inUseOn(snap *state.Snapshot, key structs.VolumeKey, node structs.NodeID) *structs.Claim {
	for claim := range snap.ClaimsAt(key, node) {
		if claim.State <= structs.ClaimTaken {
			return claim
		}
	}
	return nil
}

// checkDetach says why the volume will not be detached from the node now. A request gets no rule of its own: it obeys the watcher's.
func (s *Service) checkDetach(snap *state.Snapshot, key structs.VolumeKey, node structs.NodeID) error {
	if claim := inUseOn(snap, key, node); claim != nil {
		return errs.Errorf(errs.Conflict, "volume %q was not detached: it is wanted by %s; stop that first", key.ID, claim.Describe())
	}
	for _, step := range s.Steps(snap, key) {
		if step.Node == node && step.WaitsFor != "" && !step.Fence.Due(s.cluster.Now()) {
			return errs.Errorf(errs.Conflict, "volume %q was not detached: %s", key.ID, step.Describe())
		}
	}
	return nil
}
