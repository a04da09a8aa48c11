package builtin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
)

// foldersIn lays out a client's folders for the task.
func (f *fixture) foldersIn(name string) drivers.Folders {
	folders := drivers.Folders{State: f.mkdir(name+"/client/tasks", 0o700), Allocs: f.mkdir(name+"/alloc", 0o711)}
	dir := allocdir.Dir(filepath.Join(folders.Allocs, f.spec.AllocID))
	must.NoError(f, dir.Create("task", false))
	must.NoError(f, os.MkdirAll(dir.Task("task").Secrets, 0o700))
	return folders
}

func (f *fixture) strays(folders drivers.Folders) []drivers.Stray {
	strays, err := f.driver().(drivers.StrayFinder).Strays(folders)
	must.NoError(f, err)
	return strays
}

func TestARunWhoseStateFolderIsLostIsFoundAndKilledByItsOwnClient(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(folders drivers.Folders, stateDir string) error{
		"removed": func(folders drivers.Folders, _ string) error {
			return os.RemoveAll(filepath.Dir(folders.Allocs))
		},
		"moved": func(folders drivers.Folders, _ string) error {
			return os.Rename(filepath.Dir(folders.State), filepath.Dir(folders.State)+".old")
		},
		"socket removed": func(_ drivers.Folders, stateDir string) error {
			return os.Remove(filepath.Join(stateDir, "supervisor.sock"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachDriver(t, func(f *fixture) {
				own, clone := f.foldersIn("own"), f.foldersIn("clone")
				stray, dir := drivers.Stray{AllocID: f.spec.AllocID, Task: "task"}, allocdir.Dir(filepath.Join(own.Allocs, f.spec.AllocID))
				f.spec.StateDir, f.spec.Dirs, f.spec.Logs.Dir = own.StateDir(stray), dir.Task("task"), dir.Logs()
				f.start("setsid sleep 60 & " + forever)
				groups, _ := os.ReadFile(filepath.Join(f.spec.StateDir, "cgroups"))
				must.SliceEmpty(f, f.strays(own))
				must.NoError(f, os.Mkdir(filepath.Join(f.spec.StateDir, "pin-9"), 0o700))

				must.NoError(f, lose(own, f.spec.StateDir))
				must.SliceEmpty(f, f.strays(clone))
				finder := f.driver().(drivers.StrayFinder)
				must.NoError(f, finder.KillStray(f.Context(), clone, stray))
				must.SliceNotEmpty(f, f.taskProcesses())

				must.Eq(f, []drivers.Stray{stray}, f.strays(own))
				must.NoError(f, finder.KillStray(f.Context(), own, stray))
				must.SliceEmpty(f, f.taskProcesses())
				must.SliceEmpty(f, f.supervisors(supervisor.RoleGuard, supervisor.RoleProcess, "docker"))
				if pins, _ := filepath.Glob(filepath.Dir(own.State) + "*/*/*/task/pin-*"); f.inContainer() {
					must.SliceEmpty(f, pins)
				}
				for group := range strings.FieldsSeq(string(groups)) {
					must.DirNotExists(f, group)
				}
			})
		})
	}
}
