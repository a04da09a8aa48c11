package nomad_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestBootstrapHappensOnceUnlessReset(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := nomadtest.Server(t, inDir(dir))
	_, _, err := s.Auth.Bootstrap(t.Context(), "short")
	mustFailWith(t, errs.Invalid, err)
	token, secret, err := s.Auth.Bootstrap(t.Context(), "")
	must.NoError(t, err)
	must.True(t, token.Management)
	must.False(t, holds(t, dir, secret))
	_, _, err = s.Auth.Bootstrap(t.Context(), "")
	must.ErrorContains(t, err, fmt.Sprintf("reset index: %d", token.CreateIndex))

	must.NoError(t, os.WriteFile(filepath.Join(dir, "acl-bootstrap-reset"), fmt.Appendln(nil, token.CreateIndex), 0o600))
	_, _, err = s.Auth.Bootstrap(t.Context(), "")
	must.NoError(t, err)
	_, _, err = s.Auth.Bootstrap(t.Context(), "")
	mustFailWith(t, errs.Invalid, err)
}

func TestTokenLife(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	_, _, err := s.Auth.CreateToken(t.Context(), acl.Token{}, 0)
	mustFailWith(t, errs.Invalid, err)

	token, secret, err := s.Auth.CreateToken(t.Context(), acl.Token{Policies: []string{"read"}}, time.Hour)
	must.NoError(t, err)
	_, err = s.Auth.UpdateToken(t.Context(), acl.Token{AccessorID: token.AccessorID, Policies: []string{"write"}})
	must.NoError(t, err)
	found, err := s.Auth.ResolveToken(secret)
	must.NoError(t, err)
	must.Eq(t, []string{"write"}, found.Policies)
	must.Eq(t, token.ExpiresAt, found.ExpiresAt)

	_, err = s.Auth.DeleteToken(t.Context(), token.AccessorID)
	must.NoError(t, err)
	_, err = s.Auth.ResolveToken(secret)
	mustFailWith(t, errs.Denied, err)
	_, err = s.Auth.UpdateToken(t.Context(), *token)
	mustFailWith(t, errs.NotFound, err)

	_, secret, err = s.Auth.CreateToken(t.Context(), acl.Token{Management: true}, time.Nanosecond)
	must.NoError(t, err)
	_, err = s.Auth.ResolveToken(secret)
	must.ErrorContains(t, err, "expired")
}
