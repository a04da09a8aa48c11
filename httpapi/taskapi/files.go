package taskapi

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

func listFiles(c *rest.Call) (any, error) {
	return describeFiles(c, wire.ListFiles, cmp.Or(c.Params.Get("path"), "/"))
}

func statFile(c *rest.Call) (any, error) {
	path, err := c.Params.Required("path")
	if err != nil {
		return nil, err
	}
	files, err := describeFiles(c, wire.StatFile, path)
	if err != nil {
		return nil, err
	}
	if len(files) != 1 {
		return nil, errs.Errorf(errs.Final, "the node described %d files for one path", len(files))
	}
	return files[0], nil
}

func describeFiles(c *rest.Call, stream rpc.Stream[wire.FileRequest, wire.FileInfo], path string) ([]api.FileInfo, error) {
	alloc, err := present.FindAlloc(c, c.Snapshot())
	if err != nil {
		return nil, err
	}
	files := []api.FileInfo{}
	err = fromNode(c.Context, c, alloc, stream, &wire.FileRequest{Alloc: alloc.ID, Path: path}, func(info *wire.FileInfo) error {
		if len(files) == wire.MaxFolderEntries {
			return errs.Errorf(errs.Final, "the node listed more than %d files", wire.MaxFolderEntries)
		}
		files = append(files, api.FileInfo{
			Name: info.Name, IsDir: info.Mode.IsDir(), Size: info.Size, FileMode: info.Mode.String(), ModTime: info.ModTime, ContentType: info.ContentType,
		})
		return nil
	})
	return files, err
}

func catFile(c *rest.Call) (any, error) { return nil, readFile(c, wire.ReadFileRequest{}, true) }

func readFileAt(c *rest.Call) (any, error) {
	offset, badOffset := c.Params.Number("offset")
	limit, badLimit := c.Params.Number("limit")
	if c.Params.Get("limit") == "-1" { // how Nomad's CLI asks for the rest
		limit, badLimit = 0, nil
	}
	if err := cmp.Or(badOffset, badLimit); err != nil {
		return nil, err
	}
	return nil, readFile(c, wire.ReadFileRequest{Offset: offset, Limit: limit}, true)
}

func streamFile(c *rest.Call) (any, error) {
	follow, badFollow := c.Params.Flag("follow")
	offset, badOffset := c.Params.Number("offset")
	origin, badOrigin := c.Params.Choice("origin", "start", "end")
	if err := cmp.Or(badFollow, badOffset, badOrigin); err != nil {
		return nil, err
	}
	return nil, readFile(c, wire.ReadFileRequest{Offset: offset, FromEnd: origin == "end", Follow: follow || !c.Params.Has("follow")}, false)
}

// readFile answers with a part of the file that the URL names.
func readFile(c *rest.Call, part wire.ReadFileRequest, plain bool) error {
	alloc, noAlloc := present.FindAlloc(c, c.Snapshot())
	path, noPath := c.Params.Required("path")
	if err := cmp.Or(noAlloc, noPath); err != nil {
		return err
	}
	part.File = wire.FileRequest{Alloc: alloc.ID, Path: path}
	return streamFrames(c, alloc, wire.ReadFile, &part, plain)
}
