package builtin

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/errs"
)

// nestVolume mounts a volume inside a bidirectional one, and returns where that shows on the host.
func (f *fixture) nestVolume() (nested string) {
	outer, inner := f.mountTmpfs("outer"), f.mountTmpfs("inner")
	f.write(filepath.Join(inner, "file"), "")
	f.spec.Mounts = []drivers.Mount{
		{Source: outer, SubPath: "part", Target: "/outer", Propagation: drivers.PropagationBidirectional},
		{Source: inner, Target: "/outer/in/side"},
	}
	return filepath.Join(outer, "part/in/side")
}

func (f *fixture) isMounted(path string) bool {
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	must.NoError(f, err)
	return len(found) > 0
}

func TestNestedVolumeIsNotLeftOnTheHost(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		nested := f.nestVolume()
		f.run("cat /outer/in/side/file")
		must.False(f, f.isMounted(nested))

		f.start(forever)
		must.True(f, f.isMounted(nested))
		f.killSupervisors(supervisorRoles...)
		f.wait(f.adopt())
		must.False(f, f.isMounted(nested))
		must.FileExists(f, filepath.Join(f.dir, "inner/file"))
	})
}

func TestNestedVolumeInUseOnTheHostIsUnmountedLater(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		nested := f.nestVolume()
		task := f.start(forever)
		busy, err := os.Open(nested)
		must.NoError(f, err)
		err = task.Destroy(f.Context())
		must.NoError(f, busy.Close())
		must.Eq(f, errs.Busy, errs.ClassOf(err))
		f.await(func() bool { return task.Destroy(f.Context()) == nil })
		must.False(f, f.isMounted(nested))
	})
}

func TestNestedVolumeCoversNoMountOfTheHost(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		nested := f.nestVolume()
		f.mountTmpfs("outer/part/in/side")
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "would cover the host's mount at "+nested)
		must.True(f, f.isMounted(nested))
	})
}
