package structs

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestARenewalChangesOnlyLogins(t *testing.T) {
	secrets := Secrets{PasswordKey: "a", "AWS_SECRET_ACCESS_KEY": "b", "HTTPS_PROXY": "c", "RESTIC_CACERT": "/d"}
	r := (&Repository{ID: "seen"}).WithSecrets(secrets)
	must.NoError(t, r.CheckRenewal(Overlay(secrets, Secrets{"AWS_SECRET_ACCESS_KEY": "new"})))
	for _, name := range []string{PasswordKey, "HTTPS_PROXY", "RESTIC_CACERT"} {
		must.ErrorContains(t, r.CheckRenewal(Overlay(secrets, Secrets{name: "new"})), name)
	}
}

func TestAnItemThatWasAlwaysEmptyHoldsUpNoRenewal(t *testing.T) {
	next, err := Secrets{"a": "old", "b": ""}.Renewed(Secrets{"a": "new", "b": ""})
	must.NoError(t, err)
	must.Eq(t, Secrets{"a": "new", "b": ""}, next)
}
