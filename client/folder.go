package client

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/client/runner"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
)

// The names in a client's state folder.
const (
	storeFile      = "client.db"
	tasksDir       = "tasks"
	mountCopiesDir = "mounts"
)

// folder is a client's state folder, locked and with its file open.
type folder struct {
	lock     io.Closer
	store    *store.Store
	identity wire.Identity
	// newNode is true if the identity has just been made.
	newNode bool
}

// openFolder replaces a file that is lost or damaged with one that holds only the node's identity.
func openFolder(dir string, logger hclog.Logger) (*folder, error) {
	lock, err := store.LockFolder(dir)
	if err != nil {
		return nil, err
	}
	f := &folder{lock: lock}
	if err := f.load(dir, logger); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *folder) load(dir string, logger hclog.Logger) error {
	inFile, err := readIdentityFile(dir)
	if err != nil {
		return fmt.Errorf("read the node's identity: %w", err)
	}
	path := filepath.Join(dir, storeFile)
	var inStore wire.Identity
	f.store, inStore, err = openChecked(path, inFile)
	damage := err
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	if f.identity = cmp.Or(inFile, inStore); f.identity.Node == "" {
		f.identity, f.newNode = newIdentity(), true
	}
	if f.identity != inFile {
		if err := writeIdentityFile(dir, f.identity); err != nil {
			if damage != nil || inStore.Node == "" {
				return fmt.Errorf("save the node's identity: %w", err)
			}
			// A full disk must not keep the agent from its tasks.
			logger.Warn("cannot save a second copy of the node's identity", "error", err)
		}
	}
	switch {
	case damage != nil:
		aside, err := store.SetAside(path, "damaged")
		if err != nil {
			return fmt.Errorf("%w; and it cannot be set aside: %w", damage, err)
		}
		logger.Error("the client's state is damaged and has been set aside; the node finds its tasks and mounts again", "moved_to", aside, "same_node_id", !f.newNode, "error", damage)
		if f.store, err = store.Open(path); err != nil {
			return err
		}
	case inStore == f.identity:
		return nil
	case !f.newNode:
		logger.Error("the client's state is missing; the node finds its tasks and mounts again", "path", path)
	}
	if !f.newNode {
		mounts.MarkLost(f.store)
	}
	identityTable.Put(f.store, identityKey, &f.identity)
	return f.store.Sync()
}

// openChecked returns the file if all of it can be read, and it is not another node's.
// With an error it still returns the identity in the file, if that much could be read.
func openChecked(path string, expected wire.Identity) (*store.Store, wire.Identity, error) {
	file, err := store.Open(path)
	if err != nil {
		return nil, wire.Identity{}, err
	}
	identity, err := readIdentityRow(file)
	if identity.Node != "" && expected.Node != "" && identity != expected {
		err = store.Damaged("it has another identity than %s: that of node %s", identityFile, identity.Node.Short())
	}
	if err = cmp.Or(err, runner.CheckRecords(file), mounts.CheckRecords(file)); err != nil {
		return nil, identity, errors.Join(err, file.Close())
	}
	return file, identity, nil
}

func (f *folder) close() (err error) {
	if f.store != nil {
		err = f.store.Close()
	}
	return errors.Join(err, f.lock.Close())
}
