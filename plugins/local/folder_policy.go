//go:build linux

package local

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// folderFacts are what is at the folder's path, and what ought to be.
type folderFacts struct {
	dir string
	// found is the ID that is there, and served the one that this process has worked on.
	found, served folderID
	remembered    map[string]folderID // by file
	// occupied means that it has volumes or snapshots but no ID, as format 1 has.
	occupied bool
	// lostCatalog is a part of the folder that is missing.
	lostCatalog string
	// awaitedMount is a mount point above an unused folder that has nothing mounted on it.
	awaitedMount string
}

// judge says why the plugin must not work there, and how to go on.
func (f folderFacts) judge() error {
	expected := f.served
	var files []string
	for _, file := range slices.Sorted(maps.Keys(f.remembered)) {
		if id := f.remembered[file]; id != f.found {
			expected, files = id, append(files, file)
		}
	}
	switch {
	case expected != "" && expected != f.found:
		cause := "is not mounted, or has been emptied or covered"
		if f.found != "" {
			cause = "is another folder than before"
		}
		giveUp := "restart the plugin"
		if len(files) > 0 {
			giveUp = "remove " + strings.Join(files, " and ") + ", then " + giveUp
		}
		return fmt.Errorf("%s %s: it has no %s with the ID %s. Mount the right folder, and the plugin goes on. To give up the volumes that were there, %s",
			f.dir, cause, folderFile, expected, giveUp)
	case f.lostCatalog != "":
		return fmt.Errorf("%s is not mounted, or has been emptied. Put it back, and the plugin goes on. To give up what was there, make the directory %s",
			f.lostCatalog, filepath.Join(f.lostCatalog, heldDir))
	case f.awaitedMount != "":
		return fmt.Errorf("%s is not mounted, so %s would be on the wrong disk. Mount it, and the plugin goes on, or take it out of fstab",
			f.awaitedMount, f.dir)
	}
	return nil
}
