// Package allocfs shows an allocation's folder to those who may read its files.
//
// Its tasks write there, and may change any path at any moment. So a path is first
// resolved to one with no links in it, that one is checked, and the kernel then opens
// it in one step that follows no link, leaves the folder by no way and crosses no
// mount. Only a regular file or a folder is opened for reading. Nothing in a task's
// secrets or private folder is shown.
package allocfs

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// sniffSize is all that http.DetectContentType looks at.
const sniffSize = 512

// FS is one allocation's folder.
type FS struct{ root *os.File }

// Open returns the folder, which the caller closes.
func Open(dir allocdir.Dir) (*FS, error) {
	root, err := os.Open(string(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errs.Errorf(errs.NotFound, "the allocation has no files: no task has been prepared yet, or they have been collected")
	}
	return &FS{root}, err
}

// Close frees the folder.
func (f *FS) Close() { _ = f.root.Close() }

// Stat describes what the path leads to.
func (f *FS) Stat(name string) (*wire.FileInfo, error) {
	found, err := f.find(name)
	if err != nil {
		return nil, err
	}
	defer found.close()
	info := describe(path.Base("/"+name), found.info)
	if !info.Mode.IsRegular() {
		return info, nil
	}
	file, err := found.open()
	if err != nil {
		return nil, explain(name, err)
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, sniffSize))
	if info.ContentType = http.DetectContentType(head); path.Ext(name) == ".json" {
		info.ContentType = "application/json"
	}
	return info, explain(name, err)
}

// List describes a folder's entries in the order of their names. It follows no link among them.
func (f *FS) List(name string, emit func(*wire.FileInfo) error) error {
	folder, err := f.find(name)
	if err != nil {
		return err
	}
	defer folder.close()
	names, err := folder.names()
	if err != nil {
		return explain(name, err)
	}
	slices.Sort(names)
	for _, child := range names {
		info, err := f.describeEntry(folder.path, child)
		if err == nil {
			err = emit(info)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return explain(name, err)
		}
	}
	return nil
}

func (f *FS) describeEntry(folder, name string) (*wire.FileInfo, error) {
	found, err := f.lookup(path.Join(folder, name))
	if errors.Is(err, errMount) {
		// Even to ask about it could hang on a dead volume.
		return &wire.FileInfo{Name: name, Mode: fs.ModeDir}, nil
	}
	if err != nil {
		return nil, err
	}
	defer found.close()
	return describe(name, found.info), nil
}

func describe(name string, info fs.FileInfo) *wire.FileInfo {
	return &wire.FileInfo{Name: strings.ToValidUTF8(name, "\uFFFD"), Size: info.Size(), Mode: info.Mode(), ModTime: info.ModTime()}
}
