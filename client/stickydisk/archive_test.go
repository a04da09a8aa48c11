package stickydisk

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/allocdir"
)

var folders = []string{"alloc/data", "web/local"}

// describe has a line for each thing in the folders.
func describe(t *testing.T, dir string) (lines []string) {
	for _, folder := range folders {
		must.NoError(t, filepath.Walk(filepath.Join(dir, folder), func(path string, info fs.FileInfo, err error) error {
			must.NoError(t, err)
			stat := info.Sys().(*syscall.Stat_t)
			line := fmt.Sprintf("%q %v %d:%d", path[len(dir):], info.Mode(), stat.Uid, stat.Gid)
			if target, err := os.Readlink(path); err == nil {
				line += " -> " + target
			} else if line += info.ModTime().String(); info.Mode().IsRegular() {
				content, err := os.ReadFile(path)
				must.NoError(t, err)
				line += fmt.Sprintf(" %d names, %d bytes: %q", stat.Nlink, len(content), bytes.Trim(content, "\x00"))
			}
			lines = append(lines, line)
			return nil
		}))
	}
	return lines
}

func TestACopyKeepsOwnersModesAndLinks(t *testing.T) {
	from, outside, to := allocdir.Dir(t.TempDir()), t.TempDir(), t.TempDir()
	must.NoError(t, from.Create("web", false))
	at := func(name string) string { return filepath.Join(string(from), name) }
	must.NoError(t, os.WriteFile(filepath.Join(outside, "key"), []byte("not the task's"), 0o600))
	must.NoError(t, os.Mkdir(at("alloc/data/db"), 0o750))
	must.NoError(t, os.WriteFile(at("alloc/data/db/\xff name"), []byte("rows"), 0o640))
	must.NoError(t, os.WriteFile(at("web/local/tool"), []byte("program"), 0o755))
	must.NoError(t, os.WriteFile(at("web/local/sparse"), []byte("start"), 0o600))
	must.NoError(t, os.Truncate(at("web/local/sparse"), 64*holeSize))
	must.NoError(t, os.Link(at("web/local/tool"), at("alloc/data/twin")))
	must.NoError(t, os.Symlink(outside, at("web/local/out")))
	if os.Geteuid() == 0 {
		for _, name := range []string{"alloc/data/db", "web/local/tool", "web/local/out"} {
			must.NoError(t, os.Lchown(at(name), 1234, 5678))
		}
	}
	must.NoError(t, os.Chmod(at("web/local/tool"), 0o755|fs.ModeSetuid))
	must.NoError(t, syscall.Mkfifo(at("alloc/data/pipe"), 0o600))
	must.NoError(t, os.Chtimes(at("alloc/data"), time.Time{}, time.Unix(1e9, 5)))

	found, err := locate([]allocdir.Dir{from}, folders)
	must.NoError(t, err)
	var archive bytes.Buffer
	must.NoError(t, pack(&archive, found))
	must.False(t, bytes.Contains(archive.Bytes(), []byte("not the task's")))
	must.NoError(t, unpack(&archive, to, folders))

	must.NoError(t, os.Remove(at("alloc/data/pipe")))
	must.NoError(t, os.Chtimes(at("alloc/data"), time.Time{}, time.Unix(1e9, 5)))
	must.Eq(t, describe(t, string(from)), describe(t, to))
	info, err := os.Stat(filepath.Join(to, "web/local/sparse"))
	must.NoError(t, err)
	must.Less(t, info.Size()/4, info.Sys().(*syscall.Stat_t).Blocks*512)
}

func TestAFolderThatIsALinkIsNotTaken(t *testing.T) {
	from := allocdir.Dir(t.TempDir())
	must.NoError(t, from.Create("web", false))
	data := filepath.Join(string(from), "alloc/data")
	must.NoError(t, os.Remove(data))
	must.NoError(t, os.Symlink(t.TempDir(), data))
	found, err := locate([]allocdir.Dir{from}, folders)
	must.NoError(t, err)
	must.Eq(t, []source{{from, "web/local"}}, found)
}

func TestAnArchiveStaysInItsFolders(t *testing.T) {
	outside := t.TempDir()
	file := func(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name} }
	link := func(kind byte, target string) tar.Header {
		return tar.Header{Typeflag: kind, Name: "alloc/data/link", Linkname: target}
	}
	for name, entries := range map[string][]tar.Header{
		"an absolute path":        {file(filepath.Join(outside, "new"))},
		"a path upwards":          {file("alloc/data/../new")},
		"another folder":          {{Typeflag: tar.TypeDir, Name: "alloc/logs"}},
		"a link for a folder":     {{Typeflag: tar.TypeSymlink, Name: "web/local", Linkname: outside}},
		"through a link":          {link(tar.TypeSymlink, outside), file("alloc/data/link/new")},
		"through a link nearby":   {link(tar.TypeSymlink, ".."), file("alloc/data/link/new")},
		"over a link":             {link(tar.TypeSymlink, "new"), file("alloc/data/link")},
		"another name of nothing": {link(tar.TypeLink, "../new")},
		"a device":                {{Typeflag: tar.TypeChar, Name: "alloc/data/zero", Devmajor: 1, Devminor: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			var archive bytes.Buffer
			writer := tar.NewWriter(&archive)
			for _, header := range append([]tar.Header{{Typeflag: tar.TypeDir, Name: "alloc/data", Mode: 0o755}}, entries...) {
				must.NoError(t, writer.WriteHeader(&header))
			}
			must.NoError(t, writer.Close())
			must.Error(t, unpack(&archive, t.TempDir(), folders))
			must.FileNotExists(t, filepath.Join(outside, "new"))
		})
	}
}
