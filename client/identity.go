package client

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// The node's identity is kept twice, so that either copy brings the other back.
// The functions here return the zero value for a copy that is missing.
const (
	identityFile = "identity.json"
	// identityTable has one row.
	identityTable store.Table[wire.Identity] = "identity"

	identityKey = "node"
)

// savedIdentity is the content of identityFile.
type savedIdentity struct {
	NodeID   structs.NodeID
	Secret   string
	Checksum uint32
}

func toSave(identity wire.Identity) savedIdentity {
	return savedIdentity{identity.Node, identity.Secret, crc32.ChecksumIEEE([]byte(string(identity.Node) + " " + identity.Secret))}
}

func newIdentity() wire.Identity {
	return wire.Identity{Node: structs.NodeID(uuid.NewString()), Secret: rand.Text()}
}

// EnsureIdentity returns the identity in a state folder, and makes one if there is none. An agent may be using the folder.
func EnsureIdentity(stateDir string) (wire.Identity, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return wire.Identity{}, err
	}
	if identity, err := readIdentityFile(stateDir); err != nil || identity.Node != "" {
		return identity, err
	}
	f, err := openFolder(stateDir, hclog.NewNullLogger())
	if err != nil {
		return wire.Identity{}, err
	}
	return f.identity, f.close()
}

// readIdentityFile takes a damaged file for a missing one.
func readIdentityFile(dir string) (wire.Identity, error) {
	content, err := os.ReadFile(filepath.Join(dir, identityFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return wire.Identity{}, err
	}
	var saved savedIdentity
	if json.Unmarshal(content, &saved) == nil {
		if identity := (wire.Identity{Node: saved.NodeID, Secret: saved.Secret}); toSave(identity) == saved {
			return identity, nil
		}
	}
	return wire.Identity{}, nil
}

func writeIdentityFile(dir string, identity wire.Identity) error {
	content, err := json.Marshal(toSave(identity))
	if err != nil {
		return err
	}
	return store.WriteFile(filepath.Join(dir, identityFile), append(content, '\n'))
}

func readIdentityRow(file *store.Store) (wire.Identity, error) {
	rows, err := identityTable.All(file)
	switch row := rows[identityKey]; {
	case err != nil || row == nil:
		return wire.Identity{}, err
	case row.Node == "" || row.Secret == "":
		return wire.Identity{}, store.Damaged("the node's identity is incomplete")
	default:
		return *row, nil
	}
}
