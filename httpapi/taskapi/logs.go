package taskapi

import (
	"cmp"

	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/wire"
)

func streamLogs(c *rest.Call) (any, error) {
	alloc, task, noTask := findTask(c)
	follow, badFollow := c.Params.Flag("follow")
	offset, badOffset := c.Params.Number("offset")
	stream, badStream := c.Params.Choice("type", "stdout", "stderr")
	origin, badOrigin := c.Params.Choice("origin", "start", "end")
	plain, badPlain := c.Params.Flag("plain")
	if err := cmp.Or(noTask, badFollow, badOffset, badStream, badOrigin, badPlain); err != nil {
		return nil, err
	}
	request := &wire.LogsRequest{Alloc: alloc.ID, Task: task, Stderr: stream == "stderr", Offset: offset, FromEnd: origin == "end", Follow: follow}
	return nil, streamFrames(c, alloc, wire.Logs, request, plain)
}
