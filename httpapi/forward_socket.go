package httpapi

import (
	"context"
	"io"
	"maps"
	"net/http"

	"github.com/pannier-io/pannier/internal/rpc"
)

// upgradeHeaders are what the leader needs in order to open a websocket with the caller.
var upgradeHeaders = []string{"Connection", "Upgrade", "Sec-Websocket-Key", "Sec-Websocket-Version"}

// relaySocket joins the caller to the leader, which has opened a websocket, until either leaves or the agent stops.
func (c *dispatch) relaySocket(resp *http.Response, leader io.ReadWriteCloser) error {
	maps.Copy(c.Response.Header(), resp.Header)
	c.Response.Started = true
	c.Response.WriteHeader(resp.StatusCode)
	conn, buffered, err := http.NewResponseController(c.Response).Hijack()
	if err != nil {
		return err
	}
	defer context.AfterFunc(c.Context, func() { _, _ = leader.Close(), conn.Close() })()
	rpc.Splice(leader, struct {
		io.Reader
		io.WriteCloser
	}{buffered.Reader, conn})
	return nil
}
