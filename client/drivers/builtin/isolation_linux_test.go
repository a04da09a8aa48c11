package builtin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/events"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/errs"
)

const inUserNamespace = "PANNIER_TEST_IN_USER_NAMESPACE"

// TestWithoutRoot runs the tests of exec again in a user namespace that maps one ID.
func TestWithoutRoot(t *testing.T) {
	if os.Getenv(inUserNamespace) != "" {
		must.StrContains(t, newFixture(t, "exec").driver().Fingerprint(t.Context()).Description, "as the agent's user")
		// Only here, and before the parallel tests, does nothing else copy the mounts.
		sandboxHoldsNoOtherVolume(newFixture(t, "exec"))
		volumeIsReleasedBeforeWaitReturns(newFixture(t, "exec"))
		return
	}
	t.Parallel()
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run", "/^exec$", "-test.skip", "AsRoot")
	child.Env = append(os.Environ(), inUserNamespace+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := child.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		testenv.Skip(t, "needs a user namespace: %v", err)
	}
	must.NoError(t, err, must.Sprint(string(output)))
}

func TestFoldersAndVolumesAreInPlace(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		volume, inner, file := filepath.Join(f.dir, "volume"), f.mkdir("inner", 0o777), filepath.Join(f.dir, "file")
		f.write(file, "a file\n")
		f.spec.Mounts = []drivers.Mount{
			{Source: inner, Target: "/srv/data/inner", ReadOnly: true},
			{Source: volume, Target: "srv/data"},
			{Source: file, Target: "/srv/file"},
		}
		task := f.prepare(`set -e; cat /srv/file; if touch /srv/data/inner/x; then exit 1; fi; touch /srv/data/v /alloc/a /local/l /secrets/s`)
		f.mountTmpfs("volume") // only now, as when a claim has waited
		must.NoError(f, task.Launch(f.Context(), 0))
		must.True(f, f.wait(task).Successful())
		f.awaitOutput("a file\n")
		for _, path := range []string{"volume/v", "alloc/a", "task/local/l", "task/secrets/s"} {
			must.FileExists(f, filepath.Join(f.dir, path))
		}
	})
}

func TestNothingStartsWithoutItsVolume(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		missing := filepath.Join(f.dir, "missing")
		f.spec.Mounts = []drivers.Mount{{Source: missing, Target: "/data"}}
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), missing)
		must.DirNotExists(f, missing)
	})
}

// watchUnmount reports whether a file system has been destroyed, which happens
// when its last mount in any namespace goes.
func (f *fixture) watchUnmount(path string) (destroyed func() bool) {
	watcher, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	must.NoError(f, err)
	f.Cleanup(func() { _ = unix.Close(watcher) })
	_, err = unix.InotifyAddWatch(watcher, path, unix.IN_DELETE_SELF)
	must.NoError(f, err)
	return func() bool {
		n, _ := unix.Read(watcher, make([]byte, 1024))
		return n > 0
	}
}

func sandboxHoldsNoOtherVolume(f *fixture) {
	f.agent.ChrootEnv = systemAnd(f.dir, "/host")
	f.agent.Hidden = []string{f.mkdir("data", 0o755)}
	other := f.mountTmpfs("data/other")
	destroyed := f.watchUnmount(other)
	f.start(forever)
	must.NoError(f, unix.Unmount(other, unix.MNT_DETACH))
	must.True(f, destroyed())
}

func volumeIsReleasedBeforeWaitReturns(f *fixture) {
	volume := f.mountTmpfs("volume")
	f.spec.Mounts, f.config["work_dir"] = []drivers.Mount{{Source: volume, Target: "/data"}}, "/data"
	destroyed := f.watchUnmount(volume)
	task := f.start(forever)
	must.NoError(f, unix.Unmount(volume, 0))
	must.False(f, destroyed())
	must.NoError(f, task.Stop(f.Context()))
	f.wait(task)
	must.True(f, destroyed())
}

func systemAnd(source, target string) map[string]string {
	return map[string]string{"/usr": "/usr", "/bin": "/bin", "/lib": "/lib", "/lib64": "/lib64", source: target}
}

func TestPropagation(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		volume := f.mountTmpfs("volume")
		for _, mode := range []drivers.Propagation{drivers.PropagationPrivate, drivers.PropagationHostToTask, drivers.PropagationBidirectional} {
			f.spec.Mounts = append(f.spec.Mounts, drivers.Mount{Source: volume, Target: "/" + string(mode), Propagation: mode})
		}
		task := f.start(`trap 'ls /*/later/file; exit' TERM; ` + forever)
		file := filepath.Join(f.mountTmpfs("volume/later"), "file")
		f.write(file, "")
		must.NoError(f, task.Stop(f.Context()))
		f.awaitOutput("ready\n/bidirectional/later/file\n/host-to-task/later/file\n")
		f.wait(task)
		must.FileExists(f, file) // the task's end unmounts nothing on the host
	})
}

func TestSubPathIsMadeLikeTheVolumesRoot(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		volume := f.mountTmpfs("volume")
		must.NoError(f, os.Symlink("real", filepath.Join(volume, "link")))
		f.mkdir("volume/real", 0o777)
		f.spec.Mounts = []drivers.Mount{{Source: volume, SubPath: "link/a/b/", Target: "/data"}}
		f.run("touch /data/file")
		must.FileExists(f, filepath.Join(volume, "real/a/b/file"))
		must.NoError(f, f.adopt().Destroy(f.Context()))
		must.FileExists(f, filepath.Join(volume, "real/a/b/file"))
	})
}

func TestSubPathCannotLeaveTheVolume(t *testing.T) {
	eachIsolatingDriver(t, func(f *fixture) {
		volume, outside := f.mkdir("volume", 0o777), f.mkdir("outside", 0o777)
		must.NoError(f, os.Symlink(outside, filepath.Join(volume, "absolute")))
		must.NoError(f, os.Symlink("../outside", filepath.Join(volume, "relative")))
		for _, subPath := range []string{"..", "a/../../outside", outside, "absolute", "relative", "relative/new"} {
			f.spec.Mounts = []drivers.Mount{{Source: volume, SubPath: subPath, Target: "/data"}}
			must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "sub_path")
		}
		must.DirNotExists(f, filepath.Join(outside, "new"))
	})
}

func TestSandboxHidesTheHost(t *testing.T) {
	eachOf(t, func(f *fixture) {
		shown := f.mkdir("shown", 0o777)
		f.agent.ChrootEnv = systemAnd(shown, "/shown")
		f.agent.Hidden = []string{f.mkdir("shown/data", 0o755), shown + "/key", f.mkdir("shown/plugin", 0o755) + "/csi.sock"}
		for _, name := range []string{"data/state", "key", "plugin/other", "public"} {
			f.write(filepath.Join(shown, name), name+"\n")
		}
		ipc, err := os.Readlink("/proc/self/ns/ipc")
		must.NoError(f, err)
		output := f.run(fmt.Sprintf(`cat /shown/*/* /shown/*
			test -e %q && echo sees the host
			touch /shown/new && echo writes to chroot_env
			test "$(readlink /proc/self/ns/ipc)" = %q && echo shares IPC
			test -e /proc/%d/cmdline && echo sees the agent
			readlink /proc/1/cwd && echo inspects the supervisor
			grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status
			touch /tmp/a /dev/shm/a`, f.dir, ipc, os.Getpid()))
		must.Eq(f, "public\nCapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n", output)
	}, "exec")
}

func TestVolumeInsideChrootEnv(t *testing.T) {
	eachOf(t, func(f *fixture) {
		shown := f.mkdir("shown", 0o777)
		f.agent.ChrootEnv, f.agent.Hidden = systemAnd(shown, "/etc"), []string{shown + "/dir/key"}
		f.mkdir("shown/dir", 0o777)
		f.write(shown+"/dir/key", "hidden\n")
		f.write(shown+"/dir/file", "shown\n")
		must.NoError(f, os.Symlink("dir/file", shown+"/link"))
		f.spec.Mounts = []drivers.Mount{{Source: f.mkdir("volume", 0o777), Target: "/etc/app/data"}}
		must.Eq(f, "shown\n", f.run("cat /etc/link /etc/dir/key; touch /etc/dir/new /etc/app/data/file; true"))
		must.FileExists(f, filepath.Join(f.dir, "volume/file"))
		must.FileNotExists(f, shown+"/dir/new")
		must.DirNotExists(f, shown+"/app")
	}, "exec")
}

func TestPathsCannotLeadThroughProc(t *testing.T) {
	eachOf(t, func(f *fixture) {
		must.NoError(f, os.Symlink("/proc/self/cwd", filepath.Join(f.spec.Dirs.Local, "link")))
		f.config["work_dir"] = "/local/link"
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "working directory /local/link")
		delete(f.config, "work_dir")
		f.spec.Mounts = []drivers.Mount{{Source: f.mkdir("volume", 0o777), Target: "/local/link/data"}}
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "mount at /local/link/data")
	}, "exec")
}

func TestUserAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	eachDriver(t, func(f *fixture) {
		f.spec.User = "1234:5678"
		must.Eq(f, "1234\n5678\n", f.run("id -u; id -G"))
	})
	f := newFixture(t, "exec")
	must.Eq(t, "65534\n", f.run("id -u"))
	f.spec.User = "root"
	_, err := f.tryPrepare("true")
	must.Eq(t, errs.Denied, errs.ClassOf(err))
}

func TestMemoryLimitAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	eachDriver(t, func(f *fixture) {
		if state := f.driver().Fingerprint(f.Context()); strings.Contains(state.Description, "not limited") {
			testenv.Skip(f, "%s", state.Description)
		}
		f.spec.Limits = drivers.Limits{CPU: 100, MemoryMB: 16}
		// Docker can miss a kill in a container's first or last moments, so the script waits on both sides of it.
		task := f.start(`after() { until [ -e "$1" ]; do sleep 0.01; done; }; cd ` + f.localDir() + `; echo ready
			after begin; dd if=/dev/zero of=/dev/null bs=128M count=1; code=$?; after end; exit $code`)
		f.write(filepath.Join(f.spec.Dirs.Local, "begin"), "")
		if f.name == "docker" {
			f.awaitDockerEvent(events.ActionOOM)
		}
		f.write(filepath.Join(f.spec.Dirs.Local, "end"), "")
		exit := f.wait(task)
		must.Eq(f, 137, exit.Code)
		must.True(f, exit.OOMKilled || f.name == "podman") // which under cgroups of version 1 does not say
	})
}

func TestBlockDeviceAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	eachIsolatingDriver(t, func(f *fixture) {
		image, published := filepath.Join(f.dir, "image"), filepath.Join(f.dir, "published")
		f.write(image, strings.Repeat("\x00", 1<<16))
		f.write(published, "")
		output, err := exec.Command("losetup", "--find", "--show", image).CombinedOutput()
		if err != nil {
			testenv.Skip(f, "needs a loop device: %v: %s", err, output)
		}
		device := strings.TrimSpace(string(output))
		f.Cleanup(func() { must.NoError(f, exec.Command("losetup", "--detach", device).Run()) })
		must.NoError(f, unix.Mount(device, published, "", unix.MS_BIND, ""))
		f.Cleanup(func() { must.NoError(f, unix.Unmount(published, unix.MNT_DETACH)) })

		f.spec.Mounts = []drivers.Mount{{Source: published, Target: "/dev/disk"}}
		f.run("printf hello | dd of=/dev/disk conv=fsync")
		f.spec.Mounts[0].ReadOnly = true
		must.Eq(f, "hello", f.run("printf wrong >/dev/disk; head -c 5 /dev/disk"))
	})
}

// The supervisor's speed and size rest on its entering before the large libraries initialise.
func TestSupervisorEntersEarly(t *testing.T) {
	child := exec.Command("/proc/self/exe", string(supervisor.RoleProcess), "no-task")
	child.Args[0], child.Env = supervisor.Program, []string{"GODEBUG=inittrace=1"}
	output, _ := child.CombinedOutput() // it fails, for lack of an agent
	must.StrContains(t, string(output), "init os @")
	must.StrNotContains(t, string(output), "init net @")
}

func TestTemplatesAmongTheHostsFilesAreSeen(t *testing.T) {
	eachOf(t, func(f *fixture) {
		shown := f.mkdir("shown", 0o755)
		f.agent.ChrootEnv = systemAnd(shown, "/etc")
		f.write(shown+"/replaced", "the host's\n")
		f.write(shown+"/kept", "kept\n")
		f.mkdir("task/etc/app", 0o755)
		f.spec.Files = []string{"etc/replaced", "etc/app/new", "etc/newer", "local/own"}
		for _, file := range f.spec.Files {
			f.write(filepath.Join(f.spec.Dirs.Task, file), file+"\n")
		}
		f.spec.Mounts = []drivers.Mount{{Source: f.mkdir("volume", 0o777), Target: "/etc/app/data"}}
		must.Eq(f, "etc/replaced\netc/app/new\netc/newer\nkept\nlocal/own\n", f.run("cd /etc; cat replaced app/new newer kept /local/own"))
		must.FileContains(f, shown+"/replaced", "the host's")
		must.DirNotExists(f, shown+"/app")
	}, "exec")
}

func TestLinkCannotMakeAVolumeHideAnything(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.write(filepath.Join(f.mkdir("task/local/conf", 0o777), "app.ini"), "")
		for link, to := range map[string]string{"to-conf": "conf", "to-data": "/data"} {
			must.NoError(f, os.Symlink(to, filepath.Join(f.spec.Dirs.Local, link)))
		}
		f.spec.Files = []string{"local/conf/app.ini"}
		for target, hidden := range map[string]string{"/local/to-conf": "/local/conf/app.ini", "/local/to-data": "/data"} {
			f.spec.Mounts = []drivers.Mount{{Source: f.mkdir("first", 0o777), Target: "/data"}, {Source: f.mkdir("second", 0o777), Target: target}}
			must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "would hide "+hidden)
		}
	}, "exec")
}
