package tlsutil_test

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/tlsutil/tlstest"
)

func TestCheckNamesWhatIsWrong(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	must.NoError(t, authority.Credentials(tlsutil.RoleServer).Check(tlsutil.RoleClient))
	must.ErrorContains(t, authority.Credentials(tlsutil.RoleClient).Check(tlsutil.RoleServer), "lacks the name server.global.nomad")

	files := authority.Files(tlsutil.RoleServer)
	files.CAFile = tlstest.NewAuthority(t).Files(tlsutil.RoleServer).CAFile
	credentials, err := tlsutil.Load(files)
	must.NoError(t, err)
	must.ErrorContains(t, credentials.Check(tlsutil.RoleServer), "not valid under ca_file")
}

func TestFailedReloadKeepsTheOldFiles(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	credentials := authority.Credentials(tlsutil.RoleServer)
	files := authority.Files(tlsutil.RoleCLI)
	files.CAFile = files.KeyFile
	must.ErrorContains(t, credentials.Reload(files), "holds no PEM certificate")
	must.NoError(t, credentials.Check(tlsutil.RoleServer))
}

func TestOnlyAnAuthoritySigns(t *testing.T) {
	authority, err := tlsutil.NewAuthority("test", time.Hour)
	must.NoError(t, err)
	request := tlsutil.Request{Role: tlsutil.RoleServer, Lifetime: time.Hour}
	leaf, err := tlsutil.NewCertificate(authority, request)
	must.NoError(t, err)
	_, err = tlsutil.NewCertificate(leaf, request)
	must.ErrorContains(t, err, "not an authority's")
}
