package stickydisk

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A restored backup sends an heir to an allocation whose disk has been passed on since. So that allocation's folder says
// where to. These files lie beside the tasks' folders and not in one, so no isolated task can write them.
const (
	movedToFile  = workload.DiskFolder + ".moved-to"
	copiedToFile = workload.DiskFolder + ".copied-to"
)

// MovedTo returns the allocation on this node that has taken the folder's disk, or "".
func MovedTo(dir allocdir.Dir) structs.AllocID {
	id, _ := os.ReadFile(filepath.Join(string(dir), movedToFile)) // most have none
	return structs.AllocID(id)
}

// noteMove adds this allocation to the end of the trail, whose earlier steps may still hold folders.
func (t *takeover) noteMove(dirs []allocdir.Dir) {
	for _, dir := range dirs {
		if slices.Contains(dirs, allocdir.Dir(filepath.Join(filepath.Dir(string(dir)), string(MovedTo(dir))))) {
			continue
		}
		err := os.WriteFile(filepath.Join(string(dir), movedToFile), []byte(t.alloc.Current().ID), 0o600)
		if err != nil && !os.IsNotExist(err) {
			t.alloc.Logger().Warn("cannot note where an ephemeral disk has moved, so a restored backup would not find it", "error", err)
		}
	}
}

func heirName(id structs.AllocID, node structs.NodeID) string {
	return fmt.Sprintf("allocation %s on node %s", id.Short(), node.Short())
}

func copiesOf(dir allocdir.Dir) []string {
	text, _ := os.ReadFile(filepath.Join(string(dir), copiedToFile)) // most have none
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// noteCopy may fail: a disk that takes no more writes is a good reason to leave it.
func noteCopy(dir allocdir.Dir, heir string) {
	if copies := copiesOf(dir); !slices.Contains(copies, heir) {
		_ = os.WriteFile(filepath.Join(string(dir), copiedToFile), []byte(strings.Join(append(copies, heir), "\n")), 0o600)
	}
}

// otherCopies names those, but for the heir, that have been sent the disk and so may have newer data.
func otherCopies(dirs []allocdir.Dir, heir string) (names []string) {
	for _, dir := range dirs {
		names = append(names, copiesOf(dir)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == heir })
}
