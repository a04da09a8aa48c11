//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
)

// pack archives folders of dir, with no owners, times or sockets, and nothing that depends on a path of this machine.
func pack(t *testing.T, archive, dir string, folders ...string) {
	var packed bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	must.NoError(t, err)
	out := tar.NewWriter(zipped)
	clientFolder := regexp.MustCompile(regexp.QuoteMeta(dir) + `/\w+/client([^/]|$)`)
	mountSource := regexp.MustCompile(regexp.QuoteMeta(dir) + `/storage/volumes/`)
	add := func(name string, entry fs.DirEntry, err error) error {
		must.NoError(t, err)
		info, err := entry.Info()
		must.NoError(t, err)
		header := &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: int64(info.Mode().Perm())}
		if entry.IsDir() {
			return out.WriteHeader(header)
		}
		if !entry.Type().IsRegular() || entry.Name() == "cgroups" || entry.Name() == "freezer" { // these name the kernel's folders
			return nil
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		must.NoError(t, err)
		if entry.Name() == "journal" { // its times could not be compared with another machine's
			content = nil
		}
		// These paths are only compared, and only within one boot.
		rest := clientFolder.ReplaceAll(content, nil)
		if !strings.HasPrefix(name, "s1/") {
			rest = mountSource.ReplaceAll(rest, nil)
		}
		for _, local := range []string{dir, filepath.Dir(harness.Binary())} {
			test.False(t, bytes.Contains(rest, []byte(local)), test.Sprint(name, " names ", local))
		}
		header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		must.NoError(t, out.WriteHeader(header))
		_, err = out.Write(content)
		return err
	}
	for _, folder := range folders {
		must.NoError(t, fs.WalkDir(os.DirFS(dir), folder, add))
	}
	must.NoError(t, errors.Join(out.Close(), zipped.Close(), os.WriteFile(archive, packed.Bytes(), 0o644)))
}

func unpack(t *testing.T, archive, dir string) {
	packed, err := os.ReadFile(archive)
	must.NoError(t, err)
	zipped, err := gzip.NewReader(bytes.NewReader(packed))
	must.NoError(t, err)
	for in := tar.NewReader(zipped); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must.NoError(t, err)
		path := filepath.Join(dir, header.Name)
		if header.Typeflag == tar.TypeDir {
			must.NoError(t, os.MkdirAll(path, 0o700))
		} else {
			content, err := io.ReadAll(in)
			must.NoError(t, err)
			must.NoError(t, os.WriteFile(path, content, 0o600))
		}
		must.NoError(t, os.Chmod(path, header.FileInfo().Mode().Perm()))
	}
}
