package rpc

import (
	"errors"
	"io"
	"net"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

func TestRaftConnectionsAreAdmittedByTheirHeader(t *testing.T) {
	inbox, wanted := NewInbox(nil), RaftHeader{Cluster: "one", To: "a", From: "b", FromAddress: "b:4647"}
	address := serve(t, &Server{Mux: &Mux{}, Raft: inbox, AdmitRaft: func(conn net.Conn, header *RaftHeader) (net.Conn, error) {
		if header != nil && *header != wanted {
			return nil, errors.New("nobody of that name")
		}
		return conn, nil
	}})
	_, err := DialRaft(t.Context(), address, nil, &RaftHeader{To: "wiped"})
	must.ErrorContains(t, err, "nobody of that name")
	must.Eq(t, errs.Unavailable, errs.ClassOf(err))

	for _, header := range []*RaftHeader{&wanted, nil} {
		near, err := DialRaft(t.Context(), address, nil, header)
		must.NoError(t, err)
		_, err = io.WriteString(near, "vote")
		must.NoError(t, errors.Join(err, near.Close()))
		far, err := inbox.Accept()
		must.NoError(t, err)
		text, err := io.ReadAll(far)
		must.NoError(t, errors.Join(err, far.Close()))
		must.Eq(t, "vote", string(text))
	}
}
