package builtin

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/logs"
)

// useDatabaseImage has a user "db", and a folder /srv/db/data that belongs to another.
// It returns a volume that only root may write to, which is mounted at /srv/db.
func (f *fixture) useDatabaseImage(lines ...string) (volume string) {
	const passwd = "root:x:0:0::/:/bin/sh\ndb:x:70:71::/:/bin/sh\n"
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	must.NoError(f, archive.WriteHeader(&tar.Header{Name: "srv/db/data/", Mode: 0o700, Uid: 80, Gid: 81}))
	must.NoError(f, archive.WriteHeader(&tar.Header{Name: "etc/passwd", Mode: 0o644, Size: int64(len(passwd))}))
	_, err := archive.Write([]byte(passwd))
	must.NoError(f, err)
	must.NoError(f, archive.Close())
	name, api := "pannier-driver-test:"+strings.ToLower(rand.Text()), f.dockerAPI()
	f.importImage(name, layer.Bytes(), lines...)
	f.Cleanup(func() { _, _ = api.ImageRemove(context.Background(), name, client.ImageRemoveOptions{}) })
	volume = f.mkdir("volume", 0o755)
	f.config["image"], f.spec.Mounts = name, []drivers.Mount{{Source: volume, Target: "/srv/db/"}}
	return volume
}

// anonymousVolumes returns where the task's container has them.
func (f *fixture) anonymousVolumes() (paths []string) {
	found, err := f.dockerAPI().ContainerList(f.Context(), client.ContainerListOptions{
		All: true, Filters: client.Filters{}.Add("label", "io.pannier.alloc_id="+f.spec.AllocID),
	})
	must.NoError(f, err)
	must.Len(f, 1, found.Items)
	for _, point := range found.Items[0].Mounts {
		if point.Type == mount.TypeVolume {
			paths = append(paths, point.Destination)
		}
	}
	return paths
}

func TestImagesVolumesAreWrittenToTheClaimedOne(t *testing.T) {
	eachOf(t, func(f *fixture) {
		volume := f.useDatabaseImage("USER db", `VOLUME ["/srv/db/data/", "/srv/db/data/wal", "/srv/db/a/b", "/srv/db/old", "/srv/db", "/srv/dbx"]`)
		f.spec.Mounts[0].SubPath = "part"
		f.mkdir("volume/part/old", 0o755)
		for range 2 {
			f.run("set -e; cd /srv/db; for in in data data/wal a/b old; do echo row >> $in/table; done")
		}
		for _, folder := range []string{"data", "data/wal", "a/b", "old"} {
			must.FileContains(f, filepath.Join(volume, "part", folder, "table"), "row\nrow\n")
		}
		must.Eq(f, []string{"/srv/dbx"}, f.anonymousVolumes())
	}, "docker")
}

func TestImagesVolumeBelongsToWhoeverWritesIt(t *testing.T) {
	eachOf(t, func(f *fixture) {
		volume := f.useDatabaseImage("VOLUME /srv/db/data")
		for _, user := range []string{"", "1234:5678"} {
			must.NoError(f, os.RemoveAll(filepath.Join(volume, "data")))
			f.spec.User = user
			f.run("stat -c %u:%g /srv/db/data")
		}
		f.spec.User = "db"
		f.run("stat -c %u:%g /srv/db/data")
		must.Eq(f, "80:81\n1234:5678\n1234:5678\n", f.output(logs.Stdout))
	}, "docker")
}

func TestImagesVolumeInAReadOnlyMount(t *testing.T) {
	eachOf(t, func(f *fixture) {
		volume := f.useDatabaseImage("VOLUME /srv/db/data")
		f.spec.Mounts[0].ReadOnly = true
		must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "read-only mount at /srv/db has no folder data")
		must.DirNotExists(f, filepath.Join(volume, "data"))
		f.write(filepath.Join(f.mkdir("volume/data", 0o777), "table"), "row\n")
		must.Eq(f, "row\n", f.run("cat /srv/db/data/table; ! touch /srv/db/data/new"))
	}, "docker")
}

func TestImagesVolumeCannotLeadOutOfTheMount(t *testing.T) {
	eachOf(t, func(f *fixture) {
		volume := f.useDatabaseImage("VOLUME /srv/db/data")
		f.spec.Mounts[0].SubPath = "mine"
		link := filepath.Join(f.mkdir("volume/mine", 0o777), "data")
		for _, to := range []string{f.mkdir("volume/theirs", 0o777), "../theirs"} {
			must.NoError(f, os.Symlink(to, link))
			must.ErrorContains(f, f.prepare("true").Launch(f.Context(), 0), "VOLUME /srv/db/data")
			must.NoError(f, os.Remove(link))
		}
		f.mkdir("volume/mine/real", 0o777)
		must.NoError(f, os.Symlink("real", link))
		f.run("touch /srv/db/data/table")
		must.FileExists(f, filepath.Join(volume, "mine/real/table"))
	}, "docker")
}

func TestImagesVolumeInABidirectionalMountIsNotLeftOnTheHost(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.useDatabaseImage("VOLUME /srv/db/data")
		volume := f.mountTmpfs("volume")
		f.spec.Mounts[0].Propagation = drivers.PropagationBidirectional
		for range 2 {
			f.run("echo row >> /srv/db/data/table")
			must.False(f, f.isMounted(filepath.Join(volume, "data")))
		}
		must.FileContains(f, filepath.Join(volume, "data/table"), "row\nrow\n")
	}, "docker")
}
