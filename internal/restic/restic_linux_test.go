package restic

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	password = testenv.ResticPassword
	mib      = 1 << 20
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

type fixture struct {
	*testing.T
	*Repository
	dir string
	log bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, dir: testenv.ShortDir(t)}
	testenv.NewResticRepository(t, f.path("vault"))
	f.use(f.path("vault"), nil)
	return f
}

func (f *fixture) use(url string, env structs.Secrets) {
	r, err := New(&structs.Repository{Name: "vault", URL: url, Password: structs.Secrets{structs.PasswordKey: password}, Env: env},
		Options{Scratch: f.dir, Log: &f.log, LockWait: time.Nanosecond})
	must.NoError(f, err)
	f.Repository = r
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) sh(dir, script string) string {
	f.Helper()
	must.NoError(f, os.MkdirAll(f.path(dir), 0o755))
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.path(dir), f.env
	output, err := cmd.CombinedOutput()
	must.NoError(f, err, must.Sprint(string(output)))
	return string(output)
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 20)}).Read(data)
	return data
}

func (f *fixture) put(name string, data []byte) {
	must.NoError(f, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	must.NoError(f, os.WriteFile(f.path(name), data, 0o644))
}

func (f *fixture) tmpfs(name string, size int) {
	testenv.RequireMounts(f)
	must.NoError(f, os.MkdirAll(f.path(name), 0o755))
	must.NoError(f, unix.Mount("tmpfs", f.path(name), "tmpfs", 0, fmt.Sprint("size=", size)))
}

func (f *fixture) places(side string) Places {
	return Places{Root: f.path(side), Devices: f.path(side + "/devices")}
}

// A volume named "disk" is a device.
func attachment(name string) structs.AttachmentMode {
	if name == "disk" {
		return structs.BlockDevice
	}
	return structs.FileSystem
}

func manifest(id string, volumes ...string) *structs.Manifest {
	m := &structs.Manifest{ID: id, Namespace: "default", JobID: "a, b", Labels: map[string]string{"by": "schedule=1"}, Job: []byte(`{}`)}
	for _, name := range volumes {
		m.Volumes = append(m.Volumes, structs.ManifestVolume{ID: name, Plugin: "disks", Attachment: attachment(name)})
	}
	return m
}

func (f *fixture) tryBackUp(id string, volumes ...string) (structs.CopyResult, error) {
	take, err := f.Write(f.Context(), manifest(id, volumes...), f.places("from"))
	if err != nil {
		return structs.CopyResult{}, err
	}
	return f.Commit(f.Context(), take)
}

func (f *fixture) backUp(id string, volumes ...string) structs.CopyResult {
	f.Helper()
	result, err := f.tryBackUp(id, volumes...)
	must.NoError(f, err)
	return result
}

func (f *fixture) restore(side, id string, names ...string) error {
	var volumes []structs.CopierVolume
	for _, name := range names {
		must.NoError(f, os.MkdirAll(f.path(side+"/volumes/"+name), 0o755))
		volumes = append(volumes, structs.CopierVolume{Name: name, Capability: structs.Capability{AttachmentMode: attachment(name)}})
	}
	_, err := f.Restore(f.Context(), id, volumes, f.places(side), true)
	return err
}

func (f *fixture) listed() (ids []string) {
	f.Helper()
	all, err := f.Backups(f.Context())
	must.NoError(f, err)
	for _, m := range all {
		ids = append(ids, m.ID)
	}
	return ids
}

func (f *fixture) fails(reason errs.Reason, err error) {
	f.Helper()
	must.Eq(f, reason, errs.ReasonOf(err), must.Sprint(err, "\n", f.log.String()))
	must.StrNotContains(f, err.Error()+f.log.String(), password)
}

// describe goes by other programs than the survey does.
const describe = `find . -mindepth 1 -not -type s -printf '%p %y %m %U %G %T@ %l' \( -type f -printf ' %s %n' -o -true \) -printf '\n' | sort
	find . -type f -size -100M -print0 | sort -z | xargs -0 cksum`

func TestEverythingComesBackAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	f := newFixture(t)
	f.put("from/volumes/data/big", noise(3*mib))
	f.put("from/volumes/log/wal", noise(1000))
	disk := append(append(noise(mib+512), make([]byte, 3*mib)...), noise(4096)...)
	f.put("from/devices/disk", disk)
	f.sh("from/volumes/data", `mkdir -p sub/deep; chown 70:71 . sub big; chmod 2750 . sub; chmod 4711 big; ln big sub/same; : >empty
		ln -s /etc/passwd out; ln -s "$(printf 'caf\351')" sub/latin; echo x >"$(printf 'caf\351')"; mkfifo pipe; mknod null c 1 3
		truncate -s 300M 'sub/deep/hu*ge'; echo end >>'sub/deep/hu*ge'; ln 'sub/deep/hu*ge' huge; echo near >sub/deep/hunge
		echo start >holey; truncate -s 8M holey; chown 72 holey huge; chmod 4640 holey huge; touch -d 2001-02-03 holey huge sub/deep sub`)
	for _, name := range []string{"big", "sub", "holey", "huge"} {
		must.NoError(t, unix.Setxattr(f.path("from/volumes/data/"+name), "trusted.colour", []byte("blue\x00"), 0))
	}
	first := f.backUp("one", "data", "log", "disk")
	progress := f.Progress()
	must.Greater(t, 300*mib, progress.Bytes)
	must.Eq(t, progress.Total, progress.Bytes)

	f.put("to/devices/disk", bytes.Repeat([]byte{1}, len(disk)))
	f.tmpfs("to/volumes/data", 32*mib)
	must.NoError(t, f.restore("to", "one", "data", "disk"))
	must.Eq(t, f.sh("from/volumes/data", describe), f.sh("to/volumes/data", describe))
	must.Eq(t, "2750 70\nend\n", f.sh("to/volumes/data", "stat -c '%a %u' .; tail -c 4 huge"))
	must.Eq(t, "4\tholey\n", f.sh("to/volumes/data", "du -k holey"))
	for _, name := range []string{"big", "sub", "holey", "huge"} {
		value := make([]byte, 5)
		_, err := unix.Getxattr(f.path("to/volumes/data/"+name), "trusted.colour", value)
		must.NoError(t, err)
		must.Eq(t, "blue\x00", string(value))
	}
	f.sh("", "cmp from/devices/disk to/devices/disk")
	must.DirNotExists(t, f.path("to/volumes/log"))
	must.Eq(t, errs.Conflict, errs.ClassOf(f.restore("to", "one", "data")))

	must.NoError(t, os.Remove(f.path("from/volumes/data/huge")))
	must.NoError(t, os.Remove(f.path("from/volumes/data/sub/deep/hu*ge")))
	must.Less(t, first.Added/100, f.backUp("two", "data", "log", "disk").Added)
	must.NoError(t, f.Close())
	must.Eq(t, "from\nto\nvault\n", f.sh("", "ls"))
}

func TestManyFilesWithHolesFitASmallVolume(t *testing.T) {
	f := newFixture(t)
	f.sh("from/volumes/data", `for i in 1 2 3 4 5 6 7 8; do truncate -s 4M "$i $(printf '\351')"; echo $i >>"$i $(printf '\351')"; done; mkfifo pipe; echo x >plain`)
	f.backUp("one", "data")
	f.tmpfs("to/volumes/data", mib)
	must.NoError(t, f.restore("to", "one", "data"))
	must.Eq(t, f.sh("from/volumes/data", describe), f.sh("to/volumes/data", describe))
}

func TestAChangeThatKeepsSizeAndTimeIsSavedWherePlainResticFindsIt(t *testing.T) {
	f := newFixture(t)
	f.put("from/volumes/data/file", []byte("old"))
	file, err := os.OpenFile(f.path("from/volumes/data/file"), os.O_RDWR, 0)
	must.NoError(t, err)
	defer file.Close()
	// Only the first write to a mapped page moves any of the file's times.
	mapped, err := unix.Mmap(int(file.Fd()), 0, 3, unix.PROT_WRITE, unix.MAP_SHARED)
	must.NoError(t, err)
	copy(mapped, "old")
	_, err = f.Draft(t.Context(), manifest("one", "data"), f.places("from"))
	must.NoError(t, err)
	must.SliceEmpty(t, f.listed())
	copy(mapped, "new")
	must.NoError(t, unix.Munmap(mapped))
	f.backUp("one", "data")
	must.Eq(t, "new", f.sh("plain", "restic restore -q latest --target . >/dev/null; cat volumes/data/file"))
}

func TestForgettingTakesOnlyWhatItNamesAndFirstPasses(t *testing.T) {
	f := newFixture(t)
	f.put("from/volumes/data/file", noise(mib))
	f.sh("from", "restic backup -q --tag pannier volumes; restic backup -q --tag pannier-backup=old volumes")
	_, err := f.Draft(t.Context(), manifest("kept", "data"), f.places("from"))
	must.NoError(t, err)
	f.backUp("kept", "data")
	f.put("from/volumes/data/file", noise(4*mib))
	f.backUp("old", "data")
	_, err = f.Write(t.Context(), manifest("unconfirmed", "data"), f.places("from"))
	must.NoError(t, err)
	must.Eq(t, []string{"kept", "old"}, f.listed())
	f.fails(errs.ReasonNoBackup, f.restore("to", "unconfirmed", "data"))

	must.NoError(t, f.Forget(t.Context(), []string{"old", "unconfirmed", "unknown"}))
	must.Eq(t, "4\nsmall\n", f.sh("", "ls vault/snapshots | wc -l; [ $(du -sk vault/data | cut -f1) -gt 3000 ] || echo small"))
	all, err := f.Backups(t.Context())
	must.NoError(t, err)
	whole, err := f.Manifest(t.Context(), "ke")
	must.NoError(t, err)
	must.Eq(t, "disks", whole.Volumes[0].Plugin)
	whole.Job, whole.Volumes = nil, []structs.ManifestVolume{{ID: "data"}}
	must.Eq(t, []*structs.Manifest{whole}, all)
}

func TestAStreamIsABackupOnlyIfItEndsWell(t *testing.T) {
	f := newFixture(t)
	broken := io.MultiReader(bytes.NewReader(noise(mib)), iotest.ErrReader(errors.New("cut")))
	_, err := f.BackUpStream(t.Context(), &structs.Manifest{ID: "cut", File: "state.snap"}, broken)
	f.fails(errs.ReasonUnreadable, err)
	_, err = f.BackUpStream(t.Context(), &structs.Manifest{ID: "whole", File: "state.snap"}, bytes.NewReader(noise(3*mib)))
	must.NoError(t, err)
	must.Eq(t, []string{"whole"}, f.listed())
	var read bytes.Buffer
	must.NoError(t, f.ReadStream(t.Context(), "whole", &read))
	must.True(t, bytes.Equal(noise(3*mib), read.Bytes()))
}

func TestOnlyAPlaceThatNeverHadARepositoryIsInitialised(t *testing.T) {
	f := newFixture(t)
	known, err := f.Open(t.Context(), false)
	must.NoError(t, err)
	f.config.Password[structs.PasswordKey] = "another"
	f.setEnv()
	_, err = f.Open(t.Context(), true)
	f.fails(errs.ReasonWrongPassword, err)

	f.use(f.path("new"), nil)
	f.fails(errs.ReasonRepositoryMissing, PrepareFolder(f.path("new"), false))
	f.fails(errs.ReasonRepositoryMissing, PrepareFolder(f.path("new/below"), true))
	must.NoError(t, PrepareFolder(f.path("new"), true))
	f.config.ID = known
	_, err = f.Open(t.Context(), true)
	f.fails(errs.ReasonRepositoryMissing, err)
	f.config.ID = ""
	f.put("new/photo", nil)
	_, err = f.Open(t.Context(), true)
	must.ErrorContains(t, err, "is not empty")
	must.Eq(t, "photo\n", f.sh("new", "ls; rm photo"))

	_, err = f.Open(t.Context(), true)
	must.NoError(t, err)
	f.config.ID = known
	_, err = f.Open(t.Context(), true)
	f.fails(errs.ReasonOtherRepository, err)

	f.options.Program = f.path("restic")
	_, err = f.Open(t.Context(), true)
	f.fails(errs.ReasonNoRestic, err)
}

func TestAFolderIsNotStartedWhereADiskIsNotMounted(t *testing.T) {
	planned := plannedMounts(fstest.MapFS{
		"fstab":                      {Data: []byte("# /old /old\n/dev/a / ext4\nhost:/ /srv/my\\040disk/ nfs noauto\n")},
		"systemd/system/vault.mount": {Data: []byte("[Mount]\nWhere=/vault\n")},
	})
	for folder, point := range map[string]string{"/srv/my disk/r": "/srv/my disk", "/vault": "/vault", "/mnt/usb/r": "/mnt/usb"} {
		must.NotEq(t, "", unmounted(folder, planned, []string{"/"}))
		must.Eq(t, "", unmounted(folder, planned, []string{"/", point}))
	}
	must.Eq(t, "", unmounted("/vaults/old", planned, nil))
}

func TestEachBadDayNamesItsCause(t *testing.T) {
	f := newFixture(t)
	f.put("from/volumes/data/file", noise(3*mib))
	f.put("from/devices/disk", noise(2*mib))
	f.backUp("one", "data", "disk")
	f.tmpfs("small/volumes/data", mib)
	f.put("small/devices/disk", noise(mib))
	f.fails(errs.ReasonVolumeFull, f.restore("small", "one", "data"))
	f.fails(errs.ReasonVolumeFull, f.restore("small", "one", "disk"))

	take, err := f.Write(t.Context(), manifest("changed", "data"), f.places("from"))
	must.NoError(t, err)
	take.Contents[0].Digest = "another"
	_, err = f.Commit(t.Context(), take)
	must.NoError(t, err)
	f.fails(errs.ReasonDiffers, f.restore("changed", "changed", "data"))

	// Reading this file fails for root too.
	must.NoError(t, unix.Mount("/proc/self/mem", f.path("from/volumes/data/file"), "", unix.MS_BIND, ""))
	_, err = f.tryBackUp("unread", "data")
	f.fails(errs.ReasonUnreadable, err)
	must.ErrorContains(t, err, "volumes/data/file")
	must.NoError(t, unix.Unmount(f.path("from/volumes/data/file"), 0))

	must.NoError(t, filepath.WalkDir(f.path("vault/data"), func(path string, entry fs.DirEntry, _ error) error {
		if pack, err := os.ReadFile(path); err == nil && len(pack) > mib {
			pack[5000]++
			return errors.Join(os.Remove(path), os.WriteFile(path, pack, 0o400))
		}
		return nil
	}))
	f.fails(errs.ReasonDamaged, f.restore("damaged", "one", "data"))

	must.NoError(t, os.Rename(f.path("vault"), f.path("moved")))
	f.fails(errs.ReasonRepositoryMissing, f.restore("gone", "one", "data"))
	f.tmpfs("vault", mib)
	testenv.NewResticRepository(t, f.path("vault"))
	_, err = f.tryBackUp("full", "data")
	f.fails(errs.ReasonRepositoryFull, err)
}

// leaveLock kills a restic that holds a lock under the host name.
func (f *fixture) leaveLock(host string) {
	input, feed, err := os.Pipe()
	must.NoError(f, err)
	defer feed.Close()
	defer input.Close()
	cmd := exec.Command(f.options.Program, "backup", "--stdin")
	cmd.Env, cmd.Stdin = f.env, input
	before, _ := os.ReadDir(f.path("vault/locks"))
	must.Error(f, runAs(cmd, host, call{started: func(pid int) {
		_ = wait.InitialSuccess(wait.Timeout(time.Minute), wait.Gap(10*time.Millisecond), wait.BoolFunc(func() bool {
			locks, _ := filepath.Glob(f.path("vault/locks/" + strings.Repeat("?", 64)))
			return len(locks) > len(before)
		})).Run()
		_ = unix.Kill(pid, unix.SIGKILL)
	}}))
}

func TestOnlyADeadCopiersLockIsRemovedAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	f := newFixture(t)
	f.options.Team, f.options.Member = "pannier-ours", "now"
	f.put("from/volumes/data/file", noise(10))
	f.backUp("one", "data")
	f.leaveLock("pannier-ours-killed")
	must.NoError(t, f.Forget(t.Context(), nil))

	f.leaveLock("pannier-theirs-busy")
	f.fails(errs.ReasonRepositoryLocked, f.Forget(t.Context(), []string{"one"}))
	must.Eq(t, "1\n", f.sh("", "ls vault/locks | wc -l"))
	must.NoError(t, f.restore("to", "one", "data"))
}

func TestS3(t *testing.T) {
	f, s3 := newFixture(t), testenv.StartS3(t)
	f.use(s3.URL("vault"), structs.Overlay(s3.Env, map[string]string{"AWS_SECRET_ACCESS_KEY": "not-the-secret"}))
	_, err := f.Open(t.Context(), true)
	f.fails(errs.ReasonRepositoryUnreachable, err)

	f.use(s3.URL("vault"), s3.Env)
	_, err = f.Open(t.Context(), true)
	must.NoError(t, err)
	f.put("from/volumes/data/file", noise(3*mib))
	f.backUp("one", "data")
	must.NoError(t, f.restore("to", "one", "data"))
	f.sh("", "cmp from/volumes/data/file to/volumes/data/file")

	s3.Stop()
	_, err = f.Open(t.Context(), true)
	f.fails(errs.ReasonRepositoryUnreachable, err)
}
