package client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const resetLabel = "before-reset"

// Reset says what ResetIdentity did. Both fields are empty if the folder had been reset already.
type Reset struct {
	// OldNodeID is empty if it could not be read.
	OldNodeID structs.NodeID
	// MovedTo is the folder that now holds the old files.
	MovedTo string
}

// ResetIdentity makes the next client on a state folder a new node, with none of the old one's allocations, mounts or claims.
// It returns an errs.Busy if an agent uses the folder, and an errs.NotFound if it is no client's.
func ResetIdentity(stateDir string) (Reset, error) {
	entries, err := os.ReadDir(stateDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Reset{}, err
	}
	has := func(prefix string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), prefix) })
	}
	used := has(storeFile) || has(identityFile)
	if !used && !has(resetLabel) {
		return Reset{}, errs.Errorf(errs.NotFound, "%s is no client's state folder: it has neither %s nor %s", stateDir, storeFile, identityFile)
	}
	lock, err := store.LockFolder(stateDir)
	if err != nil {
		return Reset{}, err
	}
	defer lock.Close()
	if !used {
		return Reset{}, nil
	}
	identity, err := readIdentity(stateDir)
	if err != nil {
		return Reset{}, err
	}
	// The tasks' folders name the original's control groups and containers, so they go too.
	// The mounts' folders stay, for the agent to undo whatever stands there.
	tasks := filepath.Join(stateDir, tasksDir)
	if err := checkNothingMounted(tasks); err != nil {
		return Reset{}, err
	}
	aside, err := store.SetAside(filepath.Join(stateDir, storeFile), resetLabel, tasks, filepath.Join(stateDir, mountCopiesDir), filepath.Join(stateDir, identityFile))
	return Reset{OldNodeID: identity.Node, MovedTo: aside}, err
}

// readIdentity also finds out whether the file is locked, or of a newer format.
func readIdentity(dir string) (wire.Identity, error) {
	inFile, err := readIdentityFile(dir)
	if err != nil {
		return inFile, err
	}
	path := filepath.Join(dir, storeFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return inFile, nil
	}
	file, inStore, err := openChecked(path, inFile)
	if err == nil {
		err = file.Close()
	} else if errors.Is(err, store.ErrDamaged) {
		err = nil
	}
	return cmp.Or(inFile, inStore), err
}

// checkNothingMounted is for a folder that is to be moved, which would take its mounts where the agent no longer finds them.
func checkNothingMounted(dir string) error {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	if len(found) > 0 {
		return errs.Errorf(errs.Conflict, "a task of this machine has a volume mounted at %s; restart the machine without its agent, and try again", found[0].Mountpoint)
	}
	return nil
}
