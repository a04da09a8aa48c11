package secretsources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const vaultTimeout = 20 * time.Second

// readVault logs in as the owner, so that Vault's roles decide what each may have. No token outlasts the call.
func (s *Service) readVault(ctx context.Context, owner structs.SecretOwner, from *structs.SecretSource) (structs.Secrets, error) {
	if s.Vault.Address == "" {
		return nil, errs.Errorf(errs.Invalid, "%s cannot be read: the leader's agent file has no vault block with enabled = true and an address", from)
	}
	ctx, cancel := context.WithTimeout(ctx, vaultTimeout)
	defer cancel()
	signed, err := s.SignForVault(ctx, owner, from)
	if err != nil {
		return nil, err
	}
	client, err := s.Vault.Client("")
	if err != nil {
		return nil, err
	}
	auth, err := s.Vault.LogIn(ctx, client, signed, from.Role)
	var secret *vault.Secret
	if err == nil {
		client.SetToken(auth.ClientToken)
		secret, err = client.Logical().ReadWithContext(ctx, from.Vault)
		_ = client.Auth().Token().RevokeSelfWithContext(ctx, "") // else it expires
	}
	if err != nil {
		return nil, errs.Errorf(errs.Conflict, "%s cannot be read: %v", from, outside.Worded(err))
	}
	items, err := itemsOf(cmp.Or(secret, &vault.Secret{}))
	if err != nil {
		return nil, errs.Errorf(errs.Invalid, "%s %v", from, err)
	}
	return items, nil
}

// itemsOf reads a secret of either version of the key-value engine.
func itemsOf(secret *vault.Secret) (structs.Secrets, error) {
	data, items := secret.Data, structs.Secrets{}
	if _, versioned := data["metadata"].(map[string]any); versioned {
		data, _ = data["data"].(map[string]any)
	}
	for key, value := range data {
		switch value.(type) {
		case map[string]any, []any, nil:
			return nil, fmt.Errorf("has an item %.140q that is not text", key)
		}
		items[key] = fmt.Sprint(value)
	}
	switch {
	case secret.LeaseID != "":
		return nil, errors.New("has a lease, which would end under a mounted volume: use a static secret")
	case len(items) == 0:
		return nil, errors.New("does not exist, or is empty; in version 2 of the key-value engine a path has data/ after its mount")
	}
	return items, nil
}
