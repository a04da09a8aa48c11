package api

import (
	"context"
	"net/http"
	"time"
)

// KeyExport holds the keys that seal a cluster's secrets.
type KeyExport struct{ Keys []Key }

// Key is one of them.
type Key struct {
	ID        string
	CreatedAt time.Time
	Secret    []byte
}

// KeysReply says how the cluster's secrets are sealed after an import, a rotation or a restore. It holds no key.
type KeysReply struct {
	// Keys are the IDs of all keys, and Active is the one that seals. Both are empty until there is a secret.
	Keys   []string
	Active string
	// Lost is what has to be given again, unless its keys are imported.
	Lost []LostSecrets
	Outcome
}

// LostSecrets are those of one record that are sealed with keys that the servers lack.
type LostSecrets struct {
	// Kind is class, volume, deletion, snapshot, job, repository or state-repository.
	Kind, Namespace, ID string
	// Secrets are the names of the secrets.
	Secrets    []string
	MountFlags bool
	Keys       []string
}

// ExportKeys returns the keys that seal the cluster's secrets.
func (c *Client) ExportKeys(ctx context.Context) (*KeyExport, error) {
	return send[*KeyExport](ctx, c, http.MethodGet, path("operator", "keys"), nil)
}

// ImportKeys adds exported keys to the cluster's.
func (c *Client) ImportKeys(ctx context.Context, keys *KeyExport) (*KeysReply, error) {
	return send[*KeysReply](ctx, c, http.MethodPut, path("operator", "keys"), keys)
}

// RotateKeys has the cluster seal its secrets with a new key.
func (c *Client) RotateKeys(ctx context.Context) (*KeysReply, error) {
	return send[*KeysReply](ctx, c, http.MethodPut, path("operator", "keys", "rotate"), nil)
}

// RootKey is a key that seals secrets, in Nomad's terms.
type RootKey struct {
	KeyID, Algorithm, State string
	// CreateTime is in nanoseconds since 1970.
	CreateTime int64
}

// The algorithm and the states of a RootKey.
const (
	RootKeyAlgorithm = "xchacha20-poly1305"
	RootKeyActive    = "active"
	RootKeyInactive  = "inactive"
)
