package rpc

import (
	"context"
	"fmt"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/tlsutil/tlstest"
	"github.com/pannier-io/pannier/structs/errs"
)

func serveTLS(t *testing.T, credentials *tlsutil.Credentials) string {
	return serve(t, &Server{TLS: credentials, Raft: NewInbox(nil), Mux: answering(func(ctx context.Context, _ *note) (*note, error) {
		return &note{fmt.Sprint("server: ", Caller(ctx).MayBeServer())}, nil
	})})
}

// askRole returns how the server sees the caller, or why there is no connection.
func askRole(t *testing.T, address string, credentials *tlsutil.Credentials) string {
	reply, err := echo.Call(t.Context(), link(t, LinkConfig{Servers: []string{address}, TLS: credentials}), &note{})
	if err != nil {
		must.Eq(t, errs.Unavailable, errs.ClassOf(err))
		return err.Error()
	}
	return reply.Text
}

func TestCertificatesGrantOnlyTheirRole(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	client := authority.Credentials(tlsutil.RoleClient)
	address := serveTLS(t, authority.Credentials(tlsutil.RoleServer))
	must.Eq(t, "server: true", askRole(t, address, authority.Credentials(tlsutil.RoleServer)))
	must.Eq(t, "server: false", askRole(t, address, client))
	must.StrContains(t, askRole(t, address, authority.Credentials(tlsutil.RoleCLI)), "role")
	must.StrContains(t, askRole(t, address, nil), "requires TLS")
	must.StrContains(t, askRole(t, serveTLS(t, client), client), "not server.global.nomad")

	_, err := DialRaft(t.Context(), address, client, &RaftHeader{})
	must.ErrorContains(t, err, "role")

	files := tlstest.NewAuthority(t).Files(tlsutil.RoleServer)
	files.CAFile = authority.Files(tlsutil.RoleServer).CAFile
	stranger, err := tlsutil.Load(files)
	must.NoError(t, err)
	must.StrContains(t, askRole(t, address, stranger), "tls: ")
}

func TestReloadAppliesToNewConnections(t *testing.T) {
	old, next := tlstest.NewAuthority(t), tlstest.NewAuthority(t)
	credentials := old.Credentials(tlsutil.RoleServer)
	address := serveTLS(t, credentials)
	must.NoError(t, credentials.Reload(next.Files(tlsutil.RoleServer)))
	must.Eq(t, "server: false", askRole(t, address, next.Credentials(tlsutil.RoleClient)))
	must.StrContains(t, askRole(t, address, old.Credentials(tlsutil.RoleClient)), "tls: ")
}
