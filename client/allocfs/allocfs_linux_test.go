package allocfs

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

const hidden = "must not be shown"

// fixture is an allocation with the tasks web and db, in a folder that also has the file ../host/file.
type fixture struct {
	*FS
	t   *testing.T
	dir string
}

func newFixture(t *testing.T) fixture {
	dir := allocdir.Dir(filepath.Join(t.TempDir(), "allocation"))
	must.NoError(t, dir.Create("web", false))
	must.NoError(t, dir.Create("db", false))
	files, err := Open(dir)
	must.NoError(t, err)
	t.Cleanup(files.Close)
	f := fixture{files, t, string(dir)}
	f.write("web/local/file", "0123456789")
	for _, name := range []string{"../host/file", "web/secrets/file", "db/secrets/deep/file", "web/private/file"} {
		f.write(name, hidden)
	}
	return f
}

func (f fixture) at(name string) string { return filepath.Join(f.dir, name) }

func (f fixture) write(name, text string) {
	must.NoError(f.t, os.MkdirAll(filepath.Dir(f.at(name)), 0o755))
	must.NoError(f.t, os.WriteFile(f.at(name), []byte(text), 0o644))
}

func (f fixture) link(name, target string) { must.NoError(f.t, os.Symlink(target, f.at(name))) }

func (f fixture) read(name string, request wire.ReadFileRequest) (text string, err error) {
	request.File.Path = name
	err = f.Read(f.t.Context(), &request, func(frame *wire.LogFrame) error { text += string(frame.Data); return nil })
	return text, err
}

func (f fixture) cat(name string) (string, error) { return f.read(name, wire.ReadFileRequest{}) }

func (f fixture) list(name string) (names []string, err error) {
	err = f.List(name, func(info *wire.FileInfo) error { names = append(names, info.Name); return nil })
	return names, err
}

func (f fixture) mustRefuse(class errs.Class, names ...string) {
	f.t.Helper()
	for _, name := range names {
		_, read := f.cat(name)
		_, stat := f.Stat(name)
		_, list := f.list(name)
		for _, err := range []error{read, stat, list} {
			must.Eq(f.t, class, errs.ClassOf(err), must.Sprint(name, ": ", err))
			must.StrNotContains(f.t, err.Error(), f.dir)
		}
	}
}

func TestOrdinaryPathsAreRead(t *testing.T) {
	f := newFixture(t)
	f.link("alloc/relative", "../web/local/file")
	f.link("alloc/absolute", f.at("web/local"))
	f.write("alloc/secrets", "0123456789")
	f.write("web/local/secrets/née 1", "0123456789")
	must.NoError(t, os.Link(f.at("web/local/file"), f.at("alloc/hard")))
	for _, name := range []string{"web/local/file", "/web//./local/file", "db/../web/local/file", "alloc/relative", "alloc/absolute/file", "alloc/hard", "alloc/secrets", "web/local/secrets/née 1"} {
		text, err := f.cat(name)
		must.NoError(t, err)
		must.Eq(t, "0123456789", text)
	}
	for _, root := range []string{"", "/", "."} {
		names, err := f.list(root)
		must.NoError(t, err)
		must.Eq(t, []string{"alloc", "db", "web"}, names)
	}
	info, err := f.Stat("alloc/relative")
	must.NoError(t, err)
	must.Eq(t, wire.FileInfo{Name: "relative", Size: 10, Mode: 0o644, ModTime: info.ModTime, ContentType: "text/plain; charset=utf-8"}, *info)

	f.link("alloc/loop", "loop")
	f.mustRefuse(errs.NotFound, "missing", "web/local/file/below")
	f.mustRefuse(errs.Invalid, "alloc/loop", "nul\x00", strings.Repeat("x", 300))
}

func TestPartsOfAFileAreRead(t *testing.T) {
	f := newFixture(t)
	for want, request := range map[string]wire.ReadFileRequest{
		"3456789": {Offset: 3}, "34": {Offset: 3, Limit: 2}, "789": {Offset: 3, FromEnd: true}, "0123456789": {Offset: 99, FromEnd: true}, "": {Offset: 99},
	} {
		text, err := f.read("web/local/file", request)
		must.NoError(t, err)
		must.Eq(t, want, text)
	}
}

func TestNoPathLeavesTheAllocation(t *testing.T) {
	f := newFixture(t)
	f.link("alloc/up", "../../host")
	f.link("alloc/absolute", f.at("../host/file"))
	f.link("alloc/roundabout", f.dir+"/../host/file")
	f.mustRefuse(errs.Denied, "..", "/../host/file", "web/../../host/file", "../allocation/web", "alloc/up", "alloc/up/file", "alloc/absolute", "alloc/roundabout")
}

func TestNoPathShowsASecret(t *testing.T) {
	f := newFixture(t)
	f.link("alloc/folder", "../web/secrets")
	f.link("alloc/task", "../web")
	f.link("web/local/absolute", f.at("db/secrets/deep/file"))
	f.link("web/secrets/out", "../local/file")
	must.NoError(t, os.Link(f.at("db/secrets/deep/file"), f.at("web/local/hard")))
	must.NoError(t, os.Link(f.at("web/private/file"), f.at("alloc/hard")))
	f.mustRefuse(errs.Denied, "web/secrets", "/web/./secrets/", "web/secrets/file", "web/secrets/missing", "web/secrets/out", "web/private/file", "web/local/../secrets/file",
		"alloc/folder", "alloc/folder/file", "alloc/task/secrets/file", "web/local/absolute", "web/local/hard", "alloc/hard")
}

func TestATaskThatSwapsAPathGainsNothing(t *testing.T) {
	f := newFixture(t)
	f.write("alloc/swapped/file", "plain")
	f.link("alloc/inward", "../web/secrets")
	f.link("alloc/outward", "../../host")
	ctx, stop := context.WithCancel(t.Context())
	var task sync.WaitGroup
	defer task.Wait()
	defer stop()
	task.Go(func() {
		for ctx.Err() == nil {
			for _, other := range []string{"alloc/inward", "alloc/inward", "alloc/outward", "alloc/outward"} {
				_ = unix.Renameat2(unix.AT_FDCWD, f.at("alloc/swapped"), unix.AT_FDCWD, f.at(other), unix.RENAME_EXCHANGE)
			}
		}
	})
	for read, refused := 0, 0; read < 500 || refused < 500; {
		if text, err := f.cat("alloc/swapped/file"); err != nil {
			refused++
		} else {
			must.Eq(t, "plain", text)
			read++
		}
	}
	// This is the step that such a swap reaches.
	f.link("alloc/late", "../web/secrets")
	_, err := f.lookup("alloc/late/file")
	must.ErrorIs(t, err, unix.ELOOP)
}

func TestAFIFOIsDescribedButNeverRead(t *testing.T) {
	f := newFixture(t)
	must.NoError(t, unix.Mkfifo(f.at("alloc/fifo"), 0o666))
	// Whoever opened it and read would take this.
	pipe, err := unix.Open(f.at("alloc/fifo"), unix.O_RDWR|unix.O_NONBLOCK, 0)
	must.NoError(t, err)
	defer func() { _ = unix.Close(pipe) }()
	sent, err := unix.Write(pipe, make([]byte, 2*sniffSize))
	must.NoError(t, err)

	info, err := f.Stat("alloc/fifo")
	must.NoError(t, err)
	must.Eq(t, fs.ModeNamedPipe, info.Mode.Type())
	_, err = f.cat("alloc/fifo")
	must.ErrorContains(t, err, "not a regular file")
	_, err = f.list("alloc/fifo")
	must.ErrorContains(t, err, "not a folder")
	left, err := unix.Read(pipe, make([]byte, sent))
	must.NoError(t, err)
	must.Eq(t, sent, left)
}

func TestMountsAreNotEntered(t *testing.T) {
	testenv.RequireMounts(t)
	f := newFixture(t)
	f.link("alloc/volume", "../web/tmp/file")
	for target, source := range map[string]string{"web/tmp": "../host", "db/local": "web/secrets", "web/local/file": "../host/file"} {
		must.NoError(t, unix.Mount(f.at(source), f.at(target), "", unix.MS_BIND, ""))
		defer func() { must.NoError(t, unix.Unmount(f.at(target), 0)) }()
	}
	f.mustRefuse(errs.Denied, "web/tmp", "web/tmp/file", "alloc/volume", "db/local/file", "web/local/file")
	names, err := f.list("web")
	must.NoError(t, err)
	must.SliceContains(t, names, "tmp")
}

func TestAFileIsFollowedUntilItsPathLeadsElsewhere(t *testing.T) {
	f := newFixture(t)
	const name = "web/local/file"
	file, err := os.OpenFile(f.at(name), os.O_WRONLY|os.O_APPEND, 0)
	must.NoError(t, err)
	defer file.Close()
	appendText := func(text string) error { _, err := file.WriteString(text); return err }

	var seen []string
	must.NoError(t, f.Read(t.Context(), &wire.ReadFileRequest{File: wire.FileRequest{Path: name}, Offset: 2, FromEnd: true, Follow: true}, func(frame *wire.LogFrame) error {
		seen = append(seen, string(frame.Data)+frame.FileEvent)
		switch seen[len(seen)-1] {
		case "89":
			return appendText("more")
		case "more":
			must.NoError(t, file.Truncate(0))
			return appendText("anew")
		case "anew":
			must.NoError(t, os.Rename(f.at(name), f.at("web/secrets/moved")))
			return appendText(hidden)
		}
		return nil
	}))
	must.Eq(t, []string{"", "89", "more", eventTruncated, "anew", eventDeleted}, seen)
}
