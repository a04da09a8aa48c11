package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// FileInfo describes a file or folder of an allocation.
type FileInfo struct {
	Name  string
	IsDir bool
	Size  int64
	// FileMode is spelt as in "drwxr-xr-x".
	FileMode string
	ModTime  time.Time
	// ContentType is given only by StatFile.
	ContentType string
}

// ReadRange says which part of a file to read.
type ReadRange struct {
	// Offset counts bytes from the start or, with FromEnd, back from the end.
	Offset  int64
	FromEnd bool
	// Follow waits for more, until the file is deleted.
	Follow bool
}

// ListFiles lists a folder of an allocation, by name.
func (c *Client) ListFiles(ctx context.Context, allocID, folder string) ([]*FileInfo, error) {
	return send[[]*FileInfo](ctx, c, http.MethodGet, path("client", "fs", "ls", allocID), nil, "path", folder)
}

// StatFile describes a file or folder of an allocation.
func (c *Client) StatFile(ctx context.Context, allocID, file string) (*FileInfo, error) {
	return send[*FileInfo](ctx, c, http.MethodGet, path("client", "fs", "stat", allocID), nil, "path", file)
}

// ReadFile copies a file of an allocation to w.
func (c *Client) ReadFile(ctx context.Context, allocID, file string, part ReadRange, w io.Writer) error {
	if part == (ReadRange{}) {
		_, err := c.copy(ctx, w, request{method: http.MethodGet, path: path("client", "fs", "cat", allocID), params: params("path", file)})
		return err
	}
	return c.copyFrames(ctx, path("client", "fs", "stream", allocID), params("path", file), part, w)
}

func (c *Client) copyFrames(ctx context.Context, path string, values url.Values, part ReadRange, w io.Writer) error {
	values.Set("follow", strconv.FormatBool(part.Follow))
	values.Set("offset", strconv.FormatInt(part.Offset, 10))
	if values.Set("origin", "start"); part.FromEnd {
		values.Set("origin", "end")
	}
	return stream(ctx, c, request{method: http.MethodGet, path: path, params: values}, func(frame *LogFrame) error {
		_, err := w.Write(frame.Data)
		return err
	})
}
