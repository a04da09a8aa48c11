package keyring

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/nomad/internal/raftstore"
	"github.com/pannier-io/pannier/nomad/internal/seal"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// ringFile reads as an export does, so a dead server's can be imported.
	ringFile   = "keys.json"
	secretSize = 32
)

// Key is a key as it is stored and exported.
type Key struct {
	ID        structs.KeyID
	CreatedAt time.Time
	Secret    []byte
}

type keyList struct{ Keys []Key }

func makeKey(now time.Time) (Key, error) {
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // it never fails
	derived, err := seal.NewValueKey(secret)
	if err != nil {
		return Key{}, err
	}
	return Key{derived.ID(), now, secret}, nil
}

// ring is the keys that this server holds. It only grows, and a key is on the disk before it is seen.
type ring struct {
	// path is empty in memory.
	path string
	// adding keeps one writer from another. Readers wait for no disk.
	adding sync.Mutex
	held   atomic.Pointer[heldKeys]
}

type heldKeys struct {
	// list is in order of age.
	list    []Key
	derived map[structs.KeyID]*seal.ValueKey
	sum     string
}

func loadRing(dir string) (*ring, error) {
	r := &ring{}
	r.held.Store(&heldKeys{})
	if dir == "" {
		return r, nil
	}
	r.path = filepath.Join(dir, ringFile)
	text, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	var stored keyList
	var held *heldKeys
	if err = json.Unmarshal(text, &stored); err == nil {
		held, err = hold(stored.Keys)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): move it away, and the keys are fetched from the other servers; "+
			"if there are none, `pannier operator keys import` brings them back", r.path, err)
	}
	r.held.Store(held)
	return r, nil
}

// hold checks the keys, and drops repeats.
func hold(keys []Key) (*heldKeys, error) {
	held := &heldKeys{derived: map[structs.KeyID]*seal.ValueKey{}}
	for _, key := range keys {
		derived, err := seal.NewValueKey(key.Secret)
		if err != nil || len(key.Secret) != secretSize || derived.ID() != key.ID {
			return nil, errs.Errorf(errs.Invalid, "the secret of key %.40q does not match its ID", key.ID)
		}
		if held.derived[key.ID] == nil {
			held.derived[key.ID], held.list = derived, append(held.list, key)
		}
	}
	slices.SortFunc(held.list, func(a, b Key) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	if len(held.list) > 0 {
		sum := sha256.Sum256(fmt.Append(nil, idsOf(held.list)))
		held.sum = hex.EncodeToString(sum[:16])
	}
	return held, nil
}

// idsOf returns the keys' IDs, sorted.
func idsOf(keys []Key) (ids []structs.KeyID) {
	for _, key := range keys {
		ids = append(ids, key.ID)
	}
	slices.Sort(ids)
	return ids
}

func (r *ring) list() []Key                         { return r.held.Load().list }
func (r *ring) sum() string                         { return r.held.Load().sum }
func (r *ring) get(id structs.KeyID) *seal.ValueKey { return r.held.Load().derived[id] }

// add takes all of the keys or none, and returns how many were new.
func (r *ring) add(keys []Key) (added int, err error) {
	r.adding.Lock()
	defer r.adding.Unlock()
	old := r.list()
	held, err := hold(slices.Concat(old, keys))
	if err != nil || len(held.list) == len(old) {
		return 0, err
	}
	if r.path != "" {
		if err := raftstore.WriteJSON(r.path, keyList{held.list}); err != nil {
			return 0, errs.Errorf(errs.Unavailable, "cannot store a key: %v", err)
		}
	}
	r.held.Store(held)
	return len(held.list) - len(old), nil
}
