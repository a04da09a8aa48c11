package keyring

import (
	"context"
	"slices"
	"time"

	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// resealBatch is about how many bytes of secrets one entry replaces.
const resealBatch = 1 << 20

// want is what a caller needs of the active key.
type want int

const (
	anyKeys want = iota // there need be none, unless a secret is in the clear
	someKey
	newKey
)

// Lead keeps the state, and the other servers, in step with this server's keys.
func (s *Service) Lead(term leader.Term) {
	term.Go(func() {
		ctx := term.Context()
		var logged string
		for {
			var err error
			if s.unsettled(term.Snapshot()) {
				err = s.settle(ctx, anyKeys)
			}
			if err == nil {
				logged = ""
			} else if err.Error() != logged && ctx.Err() == nil {
				logged = err.Error()
				s.config.Logger.Warn("cannot bring the keys up to date; will keep trying", "error", err)
			}
			select {
			case <-time.After(s.members.GreetInterval()):
			case <-ctx.Done():
				return
			}
		}
	})
}

// unsettled asks no other server: their greetings say which keys they hold.
func (s *Service) unsettled(snap *state.Snapshot) bool {
	sealing := snap.Sealing()
	others, _ := s.members.Contacts()
	return snap.Format() >= state.SealingFormat && (sealing.Unfinished || !slices.Equal(sealing.Usable, idsOf(s.ring.list())) ||
		slices.ContainsFunc(others, func(c links.Contact) bool { return c.KeysSum != s.Sum() }))
}

// settle gets all keys to a quorum, has the state name them, and seals anew what is not under the active one.
// A key that no server of a quorum has counts as lost, until it turns up.
func (s *Service) settle(ctx context.Context, wanted want) error {
	ctx, cancel := s.cluster.WhileLeading(ctx)
	defer cancel()
	select {
	case s.settling <- struct{}{}:
		defer func() { <-s.settling }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return errs.Errorf(errs.Unavailable, "nothing was done, as the keys are not ready: %v", context.Cause(ctx))
	}
	snap := s.cluster.Snapshot()
	if err := snap.NeedFormat(state.SealingFormat); err != nil {
		return s.members.NameOldServer(err)
	}
	keys, err := s.spread(ctx)
	if err != nil {
		return err
	}
	active := chooseActive(snap.Sealing().Active, keys)
	if wanted == newKey || active == "" && (wanted == someKey || holdsClear(s.cluster.Snapshot())) {
		if active, keys, err = s.spreadNewKey(ctx); err != nil {
			return err
		}
	}

	s.sealing.Lock()
	defer s.sealing.Unlock()
	commit := func(cmd state.Command) error {
		_, err := s.cluster.Commit(ctx, cmd)
		return err
	}
	if was := s.cluster.Snapshot().Sealing(); was.Active != active || !slices.Equal(was.Usable, idsOf(keys)) {
		if err := commit(&state.UseKeys{Usable: idsOf(keys), Active: active}); err != nil {
			return err
		}
		s.config.Logger.Info("the keys that seal secrets have changed", "active", active, "keys", len(keys))
	}
	return s.reseal(s.cluster.Snapshot(), commit)
}

// chooseActive keeps the present key if it is held, and otherwise takes the newest. So a cluster that is
// rebuilt from an export goes on with a key that its operator has.
func chooseActive(present structs.KeyID, byAge []Key) (active structs.KeyID) {
	for _, key := range byAge {
		if active = key.ID; active == present {
			break
		}
	}
	return active
}

func holdsClear(snap *state.Snapshot) bool {
	return slices.ContainsFunc(snap.SecretValues(), func(value string) bool { return !structs.IsSealed(value) })
}

func (s *Service) spreadNewKey(ctx context.Context) (structs.KeyID, []Key, error) {
	key, err := makeKey(s.cluster.Now())
	if err == nil {
		_, err = s.ring.add([]Key{key})
	}
	if err != nil {
		return "", nil, err
	}
	keys, err := s.spread(ctx)
	return key.ID, keys, err
}

// reseal puts every secret that can be opened under the active key. No new one may enter the state meanwhile.
func (s *Service) reseal(snap *state.Snapshot, commit func(state.Command) error) error {
	sealing := snap.Sealing()
	if !sealing.Unfinished {
		return nil
	}
	key, batch, size := s.ring.get(sealing.Active), map[string]string{}, 0
	for _, old := range snap.SecretValues() {
		if id, _ := structs.ParseSealed(old); id != "" && id == sealing.Active || snap.Lost(old) {
			continue
		}
		if key == nil {
			return errs.Errorf(errs.Unavailable, "a secret waits to be sealed, and there is no key for it yet")
		}
		value, err := s.open(old)
		if errs.ClassOf(err) == errs.Unavailable {
			return err
		} else if err != nil {
			continue // it is damaged, and no reason to leave the others as they are
		}
		sum, sealed := state.ValueSum(old), key.Seal(value)
		batch[sum] = sealed
		if size += len(sum) + len(sealed); size > resealBatch {
			if err := commit(&state.Reseal{Values: batch}); err != nil {
				return err
			}
			batch, size = map[string]string{}, 0
		}
	}
	return commit(&state.Reseal{Values: batch, Last: true})
}
