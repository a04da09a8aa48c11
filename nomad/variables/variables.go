// Package variables keeps variables, and gives each task those that it may read.
package variables

import (
	"context"
	"strings"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/watches"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxListed bounds the variables that one function of a template lists.
const maxListed = 1000

// Service serves the requests about variables.
type Service struct {
	cluster     leader.Cluster
	keys        *keyring.Service
	parsePolicy func(string) (*acl.Rules, error)
}

// New returns the service of one server.
func New(cluster leader.Cluster, keys *keyring.Service, watched *watches.Service, parsePolicy func(string) (*acl.Rules, error)) *Service {
	s := &Service{cluster, keys, parsePolicy}
	watches.Serve(watched, wire.VariableWatch, watches.Source[structs.Variable]{Read: s.readOne})
	watches.Serve(watched, wire.VariablesWatch, watches.Source[[]*structs.Variable]{Read: s.readList})
	return s
}

// Put adds or replaces a variable, and returns it with its items in the clear. check is as in state.PutVariable.
func (s *Service) Put(ctx context.Context, v *structs.Variable, check *uint64) (*structs.Variable, error) {
	if err := v.Validate(); err != nil {
		return nil, err
	}
	changes, err := s.cluster.Commit(ctx, &state.PutVariable{Variable: *v, Check: check})
	if err != nil {
		return nil, err
	}
	stored := s.cluster.Snapshot().Variable(v.Key())
	if len(changes.Variables) > 0 {
		stored = changes.Variables[0].After
	}
	if stored == nil {
		return nil, errs.Errorf(errs.Conflict, "variable %q had these items, and has just been deleted", v.Path)
	}
	return s.Open(stored)
}

// Delete removes a variable, if there is one.
func (s *Service) Delete(ctx context.Context, k structs.VariableKey, check *uint64) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.DeleteVariable{Variable: k, Check: check}))
}

// Open returns a stored variable with its items in the clear.
func (s *Service) Open(v *structs.Variable) (*structs.Variable, error) {
	if err := s.cluster.Snapshot().NeedSecrets(v.Items, nil); err != nil {
		return nil, err
	}
	return keyring.Open(s.keys, v)
}

// readOne does not say whether a variable that the task may not read exists.
func (s *Service) readOne(snap *state.Snapshot, key wire.WatchKey) (*structs.Variable, uint64, error) {
	rights, err := snap.TaskRights(key.Alloc, key.Task, s.parsePolicy)
	if err != nil {
		return nil, 0, err
	}
	wanted := structs.VariableKey{Namespace: key.Namespace, Path: key.Name}
	if !rights.AllowsVariable(wanted, acl.ReadVariable) {
		return nil, 0, errs.Errorf(errs.Denied, "the task may not read it: it is not under the job's own path, and no policy of the job grants it")
	}
	v := snap.Variable(wanted)
	if v == nil {
		return nil, 0, nil
	}
	opened, err := s.Open(v)
	return opened, v.ModifyIndex, err
}

func (s *Service) readList(snap *state.Snapshot, key wire.WatchKey) (*[]*structs.Variable, uint64, error) {
	rights, err := snap.TaskRights(key.Alloc, key.Task, s.parsePolicy)
	if err != nil {
		return nil, 0, err
	}
	page := state.Page{Namespace: key.Namespace, Prefix: key.Name}
	if page.Namespace == "*" {
		page.Namespace = ""
	}
	var listed []*structs.Variable
	for v := range snap.Variables(page) {
		switch {
		case !rights.AllowsVariable(v.Key(), acl.ListVariable):
			continue
		case len(listed) == maxListed:
			return nil, 0, errs.Errorf(errs.Limit, "there are more than %d, which is the limit", maxListed)
		case strings.HasPrefix(key.Name, structs.KeyVariables) && rights.AllowsVariable(v.Key(), acl.ReadVariable):
			if v, err = s.Open(v); err != nil {
				return nil, 0, err
			}
		default:
			v = new(*v)
			v.Items = nil
		}
		listed = append(listed, v)
	}
	return watches.List(listed, func(v *structs.Variable) uint64 { return v.ModifyIndex + uint64(len(v.Items))<<48 })
}
