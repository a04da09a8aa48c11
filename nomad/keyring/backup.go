package keyring

import (
	"context"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var errFetching = errs.Errorf(errs.Unavailable, "the leader is still fetching a key that the backup has to hold: try again")

// ForBackup returns the keys that a backup of the state needs and does not hold, and packs those that it does hold.
// It holds some only under a secrets key file, so that this file is all that a restore needs.
func (s *Service) ForBackup(snap *state.Snapshot, sealedWhole bool) (needed []structs.KeyID, packed []byte, err error) {
	for _, value := range snap.SecretValues() {
		if id, _ := structs.ParseSealed(value); id != "" && !slices.Contains(needed, id) {
			needed = append(needed, id)
		}
	}
	slices.Sort(needed)
	if !sealedWhole {
		return needed, nil, nil
	}
	held := slices.DeleteFunc(slices.Clone(s.ring.list()), func(key Key) bool { return !slices.Contains(needed, key.ID) })
	needed = slices.DeleteFunc(needed, func(id structs.KeyID) bool { return slices.Contains(idsOf(held), id) })
	if slices.ContainsFunc(needed, func(id structs.KeyID) bool { return slices.Contains(snap.Sealing().Usable, id) }) {
		return nil, nil, errFetching
	}
	packed, err = s.pack(held)
	return needed, packed, err
}

// PrepareRestore takes the keys that a backup holds, and makes one if the backup has secrets in the clear.
func (s *Service) PrepareRestore(ctx context.Context, backup *state.Snapshot, packed []byte) error {
	if err := s.addPacked(packed); err != nil {
		return err
	}
	if holdsClear(backup) {
		return s.settle(ctx, someKey)
	}
	return s.settle(ctx, anyKeys)
}

// Adopt puts a restored state under this cluster's keys before any of it is written. What they do not open stays as it is, and is lost.
func (s *Service) Adopt(restored func() *state.Snapshot, apply func(state.Command) error) error {
	present := s.cluster.Snapshot().Sealing()
	// A server that is away may not have erased its files yet.
	if err := apply(&state.UseKeys{Usable: present.Usable, Active: present.Active, WasClear: present.WasClear || present.ClearUntil > 0}); err != nil {
		return err
	}
	return s.reseal(restored(), apply)
}
