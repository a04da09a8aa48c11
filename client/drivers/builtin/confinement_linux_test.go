package builtin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestFoldersAndVolumesAreNodevAndNosuid(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		volume := f.mountTmpfs("volume")
		f.mountTmpfs("volume/below")
		f.mkdir("volume/part", 0o777)
		f.spec.Mounts = []drivers.Mount{
			{Source: volume, Target: "/data"}, {Source: volume, Target: "/shown", ReadOnly: true},
			{Source: volume, SubPath: "part", Target: "/part"}, {Source: volume, SubPath: "part", Target: "/shown-part", ReadOnly: true},
		}
		points := []string{"/data", "/data/below", "/shown", "/shown/below", "/part", "/shown-part", "/alloc", "/local", "/secrets", "/dev/shm"}
		if f.name == "exec" {
			points = append(points, "/")
		}
		f.start("cat /proc/self/mountinfo; " + forever)
		table, err := mountinfo.GetMountsFromReader(strings.NewReader(strings.TrimSuffix(f.output(logs.Stdout), "ready\n")), nil)
		must.NoError(f, err)
		flags := map[string][]string{}
		for _, mount := range table {
			flags[mount.Mountpoint] = strings.Split(mount.Options, ",")
		}
		for _, point := range points {
			access := "rw"
			if strings.HasPrefix(point, "/shown") {
				access = "ro"
			}
			must.SliceContainsSubset(f, flags[point], []string{access, "nodev", "nosuid"}, must.Sprint(point, flags[point]))
		}
	})
}

func TestAWholeVolumeIsNotLeftInTheAgentsFolder(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.spec.Mounts = []drivers.Mount{{Source: f.mkdir("volume", 0o777), Target: "/data"}}
		f.start("touch /data/file; " + forever)
		left, err := mountinfo.GetMounts(mountinfo.PrefixFilter(f.spec.StateDir))
		must.NoError(f, err)
		must.SliceEmpty(f, left)
		_, err = f.dockerAPI().ContainerStatPath(f.Context(), f.containerName(), client.ContainerStatPathOptions{Path: "/data/file"})
		must.NoError(f, err)
	}, "docker")
}

func (f *fixture) containerName() string {
	name, err := os.ReadFile(filepath.Join(f.spec.StateDir, "container"))
	must.NoError(f, err)
	return string(name)
}

func TestADeviceFileInAVolumeDoesNotOpenAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	eachIsolatingDriver(t, func(f *fixture) {
		volume := f.mountTmpfs("volume")
		zero := filepath.Join(volume, "zero")
		must.NoError(f, unix.Mknod(zero, unix.S_IFCHR|0o444, int(unix.Mkdev(1, 5))))
		f.spec.Mounts = []drivers.Mount{{Source: volume, Target: "/data"}, {Source: zero, Target: "/offered"}}
		must.Eq(f, "0\n4\n", f.run("head -c 4 /data/zero | wc -c; head -c 4 /offered | wc -c"))
		f.spec.Mounts = []drivers.Mount{{Source: volume, SubPath: "zero", Target: "/data"}}
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "device file")
	})
}

func TestSubPathMakesNothingInAReadOnlyVolume(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		volume := f.mkdir("volume", 0o777)
		f.spec.Mounts = []drivers.Mount{{Source: volume, SubPath: "new/folder", Target: "/data", ReadOnly: true}}
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), `sub_path "new/folder": it does not exist`)
		must.DirNotExists(f, filepath.Join(volume, "new"))
		f.write(filepath.Join(f.mkdir("volume/new/folder", 0o777), "file"), "there")
		must.Eq(f, "there", f.run("touch /data/other; cat /data/*"))
		must.FileNotExists(f, filepath.Join(volume, "new/folder/other"))
	})
}

func TestExecGivesNoGroupOfTheSystems(t *testing.T) {
	disk, err := user.LookupGroup("disk")
	if err != nil {
		testenv.Skip(t, "needs the group disk: %v", err)
	}
	f := newFixture(t, "exec")
	for _, f.spec.User = range []string{"nobody:root", "4321:0", "4321:00", "nobody:disk", "4321:" + disk.Gid} {
		_, err := f.tryPrepare("true")
		must.Eq(t, errs.Denied, errs.ClassOf(err), must.Sprint(f.spec.User))
	}
}

func TestExecGivesNoGroupOfAPackages(t *testing.T) {
	f, named := newFixture(t, "exec"), 0
	for gid := 100; gid < 1000; gid++ {
		if _, err := user.LookupGroupId(fmt.Sprint(gid)); err == nil {
			named++
			f.spec.User = fmt.Sprint("4321:", gid)
			_, err := f.tryPrepare("true")
			must.Eq(t, errs.Denied, errs.ClassOf(err), must.Sprint(f.spec.User))
		}
	}
	if named == 0 {
		testenv.Skip(t, "needs a group from 100 to 999")
	}
}

func TestAContainerJoinsNoOtherAllocationsAsRoot(t *testing.T) {
	t.Parallel()
	const namespace = "readlink /proc/self/ns/net"
	first := newFixture(t, "docker")
	first.spec.StateDir = filepath.Join(first.dir, "state", first.spec.Name)
	first.start(namespace + "; " + forever)

	for _, key := range []string{"network_mode", "pid_mode", "ipc_mode"} {
		for _, privileged := range []bool{false, true} {
			other := newFixture(t, "docker")
			other.agent.Docker.AllowPrivileged, other.config[key] = privileged, "container:"+first.containerName()
			_, err := other.tryPrepare("true")
			must.Eq(t, errs.Denied, errs.ClassOf(err), must.Sprint(key, err))
		}
	}

	second := newFixture(t, "docker")
	second.spec.AllocID, second.spec.StateDir = first.spec.AllocID, filepath.Join(first.dir, "state", "second")
	second.config["network_mode"] = fmt.Sprintf("container:%s-%s", first.spec.Name, first.spec.AllocID)
	must.Eq(t, first.output(logs.Stdout), second.run(namespace)+"ready\n")
}

func TestJoiningTheOperatorsContainerNeedsPermissionAsRoot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "docker")
	api := f.dockerAPI()
	created, err := api.ContainerCreate(f.Context(), client.ContainerCreateOptions{Config: &container.Config{Image: testImage, Cmd: []string{"none"}}})
	must.NoError(t, err)
	defer func() {
		_, err := api.ContainerRemove(f.Context(), created.ID, client.ContainerRemoveOptions{})
		must.NoError(t, err)
	}()
	f.config["network_mode"] = "container:" + created.ID
	_, err = f.tryPrepare("true")
	must.Eq(t, errs.Denied, errs.ClassOf(err))
	f.agent.Docker.AllowPrivileged = true
	f.prepare("true")
}

func TestSecretsAreForTheTaskAloneAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	eachDriver(t, func(f *fixture) {
		// As in an allocation whose raw_exec task has a user.
		must.NoError(f, errors.Join(os.Chmod(filepath.Dir(f.dir), 0o711), os.Chmod(f.dir, 0o711), os.Chmod(f.spec.Dirs.Secrets, 0o700)))
		key, open := filepath.Join(f.spec.Dirs.Secrets, "key"), filepath.Join(f.spec.Dirs.Alloc, "open")
		f.write(key, "hidden")
		f.write(open, "")
		f.spec.User = "1234:5678"
		must.Eq(f, "hidden", f.run("cd "+f.localDir()+"/../secrets && touch own && cat key"))

		readAsOther := func(path string) error {
			cat := exec.Command("cat", path)
			cat.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4321, Gid: 5678}}
			return cat.Run()
		}
		must.NoError(f, readAsOther(open))
		must.Error(f, readAsOther(key))
	})
}
