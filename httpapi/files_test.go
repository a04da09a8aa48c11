package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// serveFiles answers with what it was asked.
func serveFiles(mux *rpc.Mux) {
	describe := func(_ context.Context, r *wire.FileRequest, emit func(*wire.FileInfo) error) error {
		if r.Path == "empty" {
			return nil
		}
		return emit(&wire.FileInfo{Name: r.Path, Mode: fs.ModeDir | 0o750})
	}
	wire.ListFiles.Handle(mux, describe)
	wire.StatFile.Handle(mux, describe)
	wire.ReadFile.Handle(mux, func(_ context.Context, r *wire.ReadFileRequest, emit func(*wire.LogFrame) error) error {
		if r.File.Path == "secret" {
			return errs.Errorf(errs.Denied, "never shown")
		}
		return emit(&wire.LogFrame{Data: fmt.Appendf(nil, "%s %d+%d end=%v follow=%v", r.File.Path, r.Offset, r.Limit, r.FromEnd, r.Follow)})
	})
}

func TestFiles(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	a.register("default", "db")
	id := a.run("default", "job", "db").ID
	get := func(route, query string) answer { return a.raw("GET /v1/client/fs/"+route+"/"+id+"?"+query, "") }

	listed := got(a.ListFiles(a.ctx, id, ""))
	must.Len(t, 1, listed)
	must.Eq(t, "/ drwxr-x--- true", fmt.Sprint(listed[0].Name, " ", listed[0].FileMode, " ", listed[0].IsDir))
	must.Eq(t, "[]\n", get("ls", "path=empty").body)
	must.Eq(t, "a/b", got(a.StatFile(a.ctx, id, "a/b")).Name)
	must.Eq(t, http.StatusBadGateway, get("stat", "path=empty").status)
	must.Eq(t, "f 0+0 end=false follow=false", get("cat", "path=f").body)
	must.Eq(t, "f 2+3 end=false follow=false", get("readat", "path=f&offset=2&limit=3").body)
	must.Eq(t, "f 2+0 end=false follow=false", get("readat", "path=f&offset=2&limit=-1").body)
	must.Eq(t, http.StatusBadRequest, get("readat", "path=f&offset=-1").status)
	must.Eq(t, http.StatusBadRequest, get("cat", "").status)
	for query, want := range map[string]string{"origin=end&offset=4": "f 4+0 end=true follow=true", "follow=false": "f 0+0 end=false follow=false"} {
		must.Eq(t, string(got(json.Marshal(api.LogFrame{Data: []byte(want)})))+"\n", get("stream", "path=f&"+query).body)
	}
	refused(t, http.StatusForbidden, "never shown", a.ReadFile(a.ctx, id, "secret", api.ReadRange{}, io.Discard))
	must.Eq(t, 0, a.handler.agent.Streams.InUse())
}
