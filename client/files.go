package client

import (
	"context"
	"path/filepath"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/allocfs"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

func (c *Client) withFiles(id structs.AllocID, use func(*allocfs.FS) error) error {
	if _, err := c.needAlloc(id); err != nil {
		return err
	}
	files, err := allocfs.Open(allocdir.Dir(filepath.Join(c.allocDir, string(id))))
	if err != nil {
		return err
	}
	defer files.Close()
	return use(files)
}

func (c *Client) listFiles(_ context.Context, request *wire.FileRequest, emit func(*wire.FileInfo) error) error {
	return c.withFiles(request.Alloc, func(files *allocfs.FS) error { return files.List(request.Path, emit) })
}

func (c *Client) statFile(_ context.Context, request *wire.FileRequest, emit func(*wire.FileInfo) error) error {
	return c.withFiles(request.Alloc, func(files *allocfs.FS) error {
		info, err := files.Stat(request.Path)
		if err != nil {
			return err
		}
		return emit(info)
	})
}

func (c *Client) readFile(ctx context.Context, request *wire.ReadFileRequest, emit func(*wire.LogFrame) error) error {
	return c.withFiles(request.File.Alloc, func(files *allocfs.FS) error { return files.Read(ctx, request, emit) })
}
