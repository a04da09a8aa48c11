package state

import (
	"cmp"
	"maps"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const bySource = "secrets-from"

func sourceIndex[T any](sourceOf func(*T) *structs.SecretSource) index[T] {
	return when(func(row *T) bool { return sourceOf(row) != nil }, func(row *T) key { return keyOf(sourceOf(row).Namespace, sourceOf(row).Variable) })
}

// SecretOwners lists what has its secrets from the variable or, for the zero key, from any source.
func (s *Snapshot) SecretOwners(variable structs.VariableKey) (all []structs.SecretOwner) {
	var prefix key
	if variable != (structs.VariableKey{}) {
		prefix = keyOf(variable.Namespace, variable.Path)
	}
	for class := range classes.list(s, bySource, prefix) {
		all = append(all, structs.SecretOwner{Class: class.Name})
	}
	for r := range repositories.list(s, bySource, prefix) {
		all = append(all, structs.SecretOwner{Repository: r.Key()})
	}
	for v := range volumes.list(s, bySource, prefix) {
		all = append(all, structs.SecretOwner{Volume: v.Key()})
	}
	return all
}

// SecretsOf returns the owner's own, sealed, and their source. That is nil if it has none, or is gone.
func (s *Snapshot) SecretsOf(h structs.SecretOwner) (structs.Secrets, *structs.SecretSource) {
	if class := s.Class(h.Class); class != nil {
		return class.Settings.Secrets, class.Settings.SecretsFrom
	} else if r := s.Repository(h.Repository); r != nil {
		return r.Secrets(), r.SecretsFrom
	} else if v := s.Volume(h.Volume); v != nil {
		return v.Spec.Settings.Secrets, v.Spec.Settings.SecretsFrom
	}
	return nil, nil
}

// RefreshSecrets gives an owner's secrets the values that their source has now or, if From has a Failure, records that.
type RefreshSecrets struct {
	Owner structs.SecretOwner
	From  structs.SecretSource
	Items structs.Secrets
	// VariableIndex is the ModifyIndex of the variable that was read, or zero for none.
	VariableIndex uint64
}

func (c *RefreshSecrets) apply(tx *txn) error {
	old, source := tx.SecretsOf(c.Owner)
	if !source.Is(&c.From) {
		return errs.Errorf(errs.Stale, "%s no longer has its secrets from %s", c.Owner, &c.From)
	}
	if err := checkVariable(tx.Variable(source.VariableKey()), &c.VariableIndex); err != nil {
		return err
	}
	secrets := old
	if c.From.Failure == "" {
		var err error
		if secrets, err = old.Renewed(c.Items); err != nil {
			return err
		}
	}
	if class := tx.Class(c.Owner.Class); class != nil {
		class = new(*class)
		class.Settings.Secrets, class.Settings.SecretsFrom = secrets, &c.From
		if err := class.Validate(); err != nil {
			return err
		}
		tx.putClass(class)
	} else if r := tx.Repository(c.Owner.Repository); r != nil {
		if err := r.CheckRenewal(secrets); err != nil {
			return err
		}
		r = r.WithSecrets(secrets)
		r.SecretsFrom = &c.From
		if err := r.Validate(); err != nil {
			return err
		}
		repositories.put(tx, r)
	} else {
		return c.refreshVolume(tx, secrets, !maps.Equal(old, secrets))
	}
	return nil
}

func (c *RefreshSecrets) refreshVolume(tx *txn, secrets structs.Secrets, changed bool) error {
	v := *tx.Volume(c.Owner.Volume)
	v.Spec.Settings.Secrets, v.Spec.Settings.SecretsFrom = secrets, &c.From
	if err := secrets.Validate(); err != nil {
		return err
	}
	if tx.putVolume(&v); changed || c.From.Failure != "" {
		tx.record(v.Key(), structs.VolumeEvent{Kind: structs.EventUpdated, Detail: "secrets from " + c.From.String() + ": " + cmp.Or(c.From.Failure, "changed")})
	}
	if changed {
		tx.retryAttachmentsNow(v.Key())
	}
	return nil
}
