package drivers

import (
	"context"
	"path/filepath"
)

// Folders are where one client keeps its tasks. Neither path has a symbolic link.
type Folders struct {
	// State holds each task's state folder, as ALLOC/TASK. Its parent is the client's own.
	State string
	// Allocs holds each allocation's folder.
	Allocs string
}

// Stray is a run that is alive but cannot be adopted, because its state folder has been removed or moved.
type Stray struct{ AllocID, Task string }

// StateDir returns where the run's state folder was.
func (f Folders) StateDir(s Stray) string { return filepath.Join(f.State, s.AllocID, s.Task) }

// StrayFinder is a Driver that can find its runs without their state folders.
type StrayFinder interface {
	// Strays leaves out the runs of any other client on the machine.
	Strays(folders Folders) ([]Stray, error)
	// KillStray returns nil once all the run's processes are gone, and what it held is freed. It can be repeated.
	KillStray(ctx context.Context, folders Folders, stray Stray) error
}
