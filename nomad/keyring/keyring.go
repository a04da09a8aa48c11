// Package keyring seals the secrets in the state with keys that the cluster makes, and keeps apart from its log.
//
// A secret is a value of a structs.Secrets or a structs.MountFlags, in any command or row. A subject commits
// them in the clear, reads them sealed, and calls Open where they leave the leader. It must not commit
// one that it has read, which would be sealed twice: that is also why nobody can have another's opened.
//
// Each server has the keys in a file of its own. The leader hands them round, and names one in the state only once a
// quorum has it. All that can be opened is then sealed anew with the active key, so equal secrets are equal in the state.
package keyring

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/internal/seal"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Config describes the server.
type Config struct {
	// DataDir is empty to keep the keys in memory.
	DataDir string
	// Server is its ID.
	Server string
	// FileKey is that of secrets_key_file, or nil.
	FileKey *seal.Key
	Links   *links.Pool
	Logger  hclog.Logger
}

// Service is one server's keys.
type Service struct {
	cluster leader.Cluster
	config  Config
	members Members
	ring    *ring

	// settling is held by the one caller that may change the keys.
	settling chan struct{}
	// sealing is held to read from the sealing of a command to its commit, and to write while the state is sealed anew.
	sealing sync.RWMutex
}

// New reads the server's keys. All but Sum has to wait for Start.
func New(cluster leader.Cluster, config Config) (*Service, error) {
	ring, err := loadRing(config.DataDir)
	return &Service{cluster: cluster, config: config, ring: ring, settling: make(chan struct{}, 1)}, err
}

// Sum is the same for two servers that hold the same keys, and empty for none.
func (s *Service) Sum() string { return s.ring.sum() }

// WithSealed has commit store a command with its secrets sealed. The key does not change meanwhile.
func (s *Service) WithSealed(ctx context.Context, cmd state.Command, commit func(state.Command) error) error {
	return withSealed(ctx, s, cmd, commit)
}

// Seal returns a copy of what a user gave as the state would hold it, to be compared or combined with what it does hold.
func Seal[T any](ctx context.Context, s *Service, given T) (sealed T, err error) {
	err = withSealed(ctx, s, given, func(result T) error { sealed = result; return nil })
	return sealed, err
}

func withSealed[T any](ctx context.Context, s *Service, given T, use func(T) error) error {
	values := structs.SecretValues(given)
	if len(values) == 0 {
		return use(given)
	}
	try := func() (tried bool, err error) {
		s.sealing.RLock()
		defer s.sealing.RUnlock()
		snap := s.cluster.Snapshot()
		if snap.Format() < state.SealingFormat {
			if slices.ContainsFunc(values, structs.IsSealed) {
				return true, errs.Errorf(errs.Invalid, "a secret or a mount flag is not UTF-8")
			}
			return true, use(given)
		}
		sealing := snap.Sealing()
		if key := s.ring.get(sealing.Active); key != nil && !sealing.Unfinished {
			return true, use(structs.ReplaceSecrets(given, key.Seal))
		}
		return false, nil
	}
	for {
		if tried, err := try(); tried {
			return err
		}
		if err := s.settle(ctx, someKey); err != nil {
			return err
		}
	}
}

// Open returns a copy of what came from the state or from Seal, with every secret in the clear.
// It fails with errs.Unavailable if this server lacks a key. state.Snapshot.Lost says whether that will last.
func Open[T any](s *Service, sealed T) (opened T, err error) {
	result := structs.ReplaceSecrets(sealed, func(value string) string {
		value, failed := s.open(value)
		err = cmp.Or(err, failed)
		return value
	})
	if err != nil {
		return opened, err
	}
	return result, nil
}

func (s *Service) open(value string) (string, error) {
	id, _ := structs.ParseSealed(value)
	if id == "" {
		return value, nil // from before the cluster sealed any
	}
	key := s.ring.get(id)
	if key == nil {
		return "", errs.Errorf(errs.Unavailable, "a secret is sealed with key %s, which this server lacks", id)
	}
	return key.Open(value)
}

// Export returns all of the cluster's keys, oldest first. It makes the first if there is none yet.
func (s *Service) Export(ctx context.Context) ([]Key, error) {
	if err := s.settle(ctx, someKey); err != nil {
		return nil, err
	}
	return s.ring.list(), nil
}

// Import adds keys from an export, and returns how many were new. What they open is no longer lost.
func (s *Service) Import(ctx context.Context, keys []Key) (added int, err error) {
	if err := s.cluster.Snapshot().NeedFormat(state.SealingFormat); err != nil {
		return 0, s.members.NameOldServer(err)
	}
	if added, err = s.ring.add(keys); err != nil {
		return 0, err
	}
	return added, s.settle(ctx, anyKeys)
}

// Rotate makes a new key, and seals every secret anew with it. The old ones are kept, for old backups.
func (s *Service) Rotate(ctx context.Context) error { return s.settle(ctx, newKey) }
