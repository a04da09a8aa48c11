package copiers

import (
	"cmp"
	"context"
	"slices"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxReaders is how many nodes are asked for a repository that all should reach.
const maxReaders = 3

// PutRepository adds or replaces a repository, whose secrets are in the clear. It returns the entry's index.
func (s *Service) PutRepository(ctx context.Context, r *structs.Repository, caller structs.Caller) (uint64, error) {
	if err := r.Validate(); err != nil {
		return 0, err
	}
	return leader.Index(s.cluster.Commit(ctx, &state.PutRepository{Repository: *r, Caller: caller}))
}

// DeleteRepository forgets a repository, and leaves what is in it.
func (s *Service) DeleteRepository(ctx context.Context, k structs.RepositoryKey, caller structs.Caller) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.DeleteRepository{Repository: k, Caller: caller}))
}

// Backups asks a node for those in a repository, oldest first. Their manifests have no job, and of each volume only its ID.
func (s *Service) Backups(ctx context.Context, k structs.RepositoryKey) ([]*structs.Manifest, error) {
	return s.read(ctx, k, "")
}

// Manifest asks a node for that of the backup with the ID, or of the only one whose ID starts so.
func (s *Service) Manifest(ctx context.Context, k structs.RepositoryKey, prefix string) (*structs.Manifest, error) {
	if err := structs.ValidateID("the backup's ID", prefix); err != nil {
		return nil, err
	}
	found, err := s.read(ctx, k, prefix)
	if err != nil {
		return nil, err
	}
	if len(found) != 1 {
		return nil, errs.Errorf(errs.Final, "the node gave %d manifests for one backup", len(found))
	}
	return found[0], nil
}

func (s *Service) read(ctx context.Context, k structs.RepositoryKey, backup string) ([]*structs.Manifest, error) {
	snap := s.cluster.Snapshot()
	sealed, err := snap.NeedRepository(k)
	if err != nil {
		return nil, err
	}
	opened, err := keyring.Open(s.keys, sealed)
	if err = cmp.Or(snap.NeedRepositorySecrets(sealed), err); err != nil {
		return nil, err
	}
	nodes, err := readersOf(snap, sealed)
	for _, node := range nodes {
		found, failure := s.readOn(ctx, node, &wire.RepositoryRequest{Repository: opened, Backup: backup})
		class, reason := errs.ClassOf(failure), errs.ReasonOf(failure)
		missing := reason == errs.ReasonRepositoryMissing
		if !missing && reason != errs.ReasonRepositoryUnreachable && class != errs.Unavailable && class != errs.Uncertain {
			return found, failure
		}
		// A node that cannot tell may be the one that has it.
		if err == nil || !missing {
			err = failure
		}
	}
	return nil, err
}

// readersOf returns the nodes to ask. A folder that is no node's yet may be on any.
func readersOf(snap *state.Snapshot, r *structs.Repository) (nodes []structs.NodeID, err error) {
	why, reason := "there is none", errs.ReasonRepositoryUnreachable
	candidates := snap.Nodes(state.Page{})
	if node := snap.Node(r.Node); node != nil {
		candidates = slices.Values([]*structs.Node{node})
	}
	for node := range candidates {
		switch excluded := snap.RepositoryExcludes(r, node); {
		case node.Status != structs.NodeReady:
			why = "node " + node.ID.Short() + " is down"
		case excluded != "":
			if why = excluded; node.Info.Attributes[structs.ResticAttribute] == "" {
				reason = errs.ReasonNoRestic
			}
		default:
			if nodes = append(nodes, node.ID); len(nodes) == maxReaders && !r.OnOneNode() {
				return nodes, nil
			}
		}
	}
	if len(nodes) == 0 {
		return nil, errs.Failed(reason, "no node can read repository %q: %s", r.Name, why)
	}
	return nodes, nil
}

func (s *Service) readOn(ctx context.Context, node structs.NodeID, request *wire.RepositoryRequest) (found []*structs.Manifest, err error) {
	r, id := request.Repository, ""
	err = s.router.OnNode(ctx, node, func(ctx context.Context, target rpc.Target) error {
		return wire.ReadRepository.Call(ctx, target, request, func(frame *wire.RepositoryFrame) error {
			if id = cmp.Or(id, frame.ID); frame.Manifest != nil {
				found = append(found, frame.Manifest)
			}
			return nil
		})
	})
	if err == nil && (r.ID == "" || r.OnOneNode() && r.Node == "") {
		_, err = s.cluster.Commit(ctx, &state.NoteRepository{Repository: r.Key(), URL: r.URL, ID: id, Node: node})
	}
	return found, err
}
