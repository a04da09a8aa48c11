// Package secretsources copies the secrets of volumes, classes and repositories from variables and from Vault, and keeps them up to date.
package secretsources

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// pollInterval is how often every source is read. A variable's change is followed at once, but Vault tells of none.
const pollInterval = 5 * time.Minute

// Service is one server's.
type Service struct {
	Cluster leader.Cluster
	Keys    *keyring.Service
	// OpenVariable unseals one, and SignForVault makes the identity with which an owner logs in.
	OpenVariable func(*structs.Variable) (*structs.Variable, error)
	SignForVault func(context.Context, structs.SecretOwner, *structs.SecretSource) (string, error)
	// Vault is zero for none.
	Vault  outside.Vault
	Logger hclog.Logger
}

// Read returns the source's items in the clear. The caller has checked the right to a variable, and Vault checks its own.
func (s *Service) Read(ctx context.Context, owner structs.SecretOwner, from *structs.SecretSource) (structs.Secrets, error) {
	if from.Vault != "" {
		return s.readVault(ctx, owner, from)
	}
	v := s.Cluster.Snapshot().Variable(from.VariableKey())
	if v == nil {
		return nil, errs.Errorf(errs.Invalid, "there is no %s", from)
	}
	v, err := s.OpenVariable(v)
	if err != nil {
		return nil, err
	}
	return v.Items, nil
}

// Lead follows variables and Vault apart, so that a Vault that hangs holds up no variable.
func (s *Service) Lead(term leader.Term) {
	term.Go(func() { s.followVariables(term) })
	term.Go(func() {
		for ctx := term.Context(); ctx.Err() == nil; {
			s.refreshAll(term, structs.VariableKey{})
			select {
			case <-ctx.Done():
			case <-time.After(pollInterval):
			}
		}
	})
}

func (s *Service) followVariables(term leader.Term) {
	var mu sync.Mutex
	changed, signal := map[structs.VariableKey]bool{}, make(chan struct{}, 1)
	defer term.Subscribe(func(changes *state.Changes) {
		if changes == nil || len(changes.Variables) == 0 {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, c := range changes.Variables {
			changed[c.Row().Key()] = true
		}
		select {
		case signal <- struct{}{}:
		default:
		}
	})()
	for {
		select {
		case <-term.Context().Done():
			return
		case <-signal:
		}
		mu.Lock()
		due := maps.Clone(changed)
		clear(changed)
		mu.Unlock()
		for variable := range due {
			s.refreshAll(term, variable)
		}
	}
}

func (s *Service) refreshAll(term leader.Term, variable structs.VariableKey) {
	for _, owner := range term.Snapshot().SecretOwners(variable) {
		if err := s.refresh(term, owner); err != nil && term.Context().Err() == nil && errs.ClassOf(err) != errs.Stale {
			s.Logger.Warn("the secrets stay as they were", "of", owner, "error", err)
		}
	}
}

// refresh commits only what is news.
func (s *Service) refresh(term leader.Term, owner structs.SecretOwner) error {
	ctx, snap := term.Context(), term.Snapshot()
	sealed, from := snap.SecretsOf(owner)
	if from == nil {
		return nil
	}
	cmd := &state.RefreshSecrets{Owner: owner, From: *from.With("")}
	if v := snap.Variable(from.VariableKey()); v != nil {
		cmd.VariableIndex = v.ModifyIndex
	}
	items, err := s.Read(ctx, owner, from)
	if err == nil {
		cmd.Items, err = sealed.Renewed(items)
	}
	if err == nil {
		// Secrets whose key is lost do not open, and so are replaced.
		if old, unopened := keyring.Open(s.Keys, sealed); unopened == nil && maps.Equal(old, cmd.Items) && from.Failure == "" {
			return nil
		}
		if _, err = term.Commit(ctx, cmd); errs.ClassOf(err) != errs.Invalid {
			return err
		}
	}
	if failure := errs.Shorten(err.Error(), errs.MaxMessage); failure != from.Failure && ctx.Err() == nil {
		_, _ = term.Commit(ctx, &state.RefreshSecrets{Owner: owner, From: *from.With(failure), VariableIndex: cmd.VariableIndex}) // else the next poll does
	}
	return err
}
