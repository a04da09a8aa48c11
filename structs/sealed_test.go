package structs

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

func TestReplaceSecretsCopiesOnlyWhatChanges(t *testing.T) {
	type record struct {
		Volumes  []*Volume
		ByName   map[string]MountOptions
		Other    map[string]string
		Unstored Secrets `codec:"-"`
	}
	build := func(secret, flag string) *record {
		return &record{
			Volumes: []*Volume{nil, {}, {Deletion: &Deletion{Secrets: Secrets{"password": secret}}}},
			ByName:  map[string]MountOptions{"given": {Flags: MountFlags{flag}}, "kept": {Flags: MountFlags{Redacted}}},
			Other:   map[string]string{"key": "plain"}, Unstored: Secrets{"key": "plain"},
		}
	}
	old := build("secret", "flag")
	next := ReplaceSecrets(old, strings.ToUpper)
	must.Eq(t, build("SECRET", "FLAG"), next)
	must.Eq(t, build("secret", "flag"), old)
	must.True(t, next.Volumes[1] == old.Volumes[1])
	must.True(t, ReplaceSecrets(next, strings.ToUpper) == next)
	must.SliceContainsAll(t, []string{"secret", "flag"}, SecretValues(old))
}

func TestSealedFlagsAreJudgedAsTheyWereInTheClear(t *testing.T) {
	// The stand-in for a cipher has commas and words that would mislead whoever read it as flags.
	sealWith := func(key KeyID) func(string) string {
		return func(string) string { return SealedValue(key, []byte(strings.Repeat("ro,pass=x,", 5))) }
	}
	for _, flag := range []string{"noatime,ro", "nfsvers=4.1,hard", "errors=remount-ro,proto=tcp", "password=1234", "ro,secret=AQD9"} {
		given := MountOptions{Flags: MountFlags{flag}}
		sealed := ReplaceSecrets(given, sealWith("1111111111111111"))
		for _, options := range []MountOptions{sealed, ReplaceSecrets(sealed, sealWith("2222222222222222"))} {
			must.Eq(t, flag != "noatime,ro", IsSealed(options.Flags[0]))
			must.Eq(t, given.Flags.mayHoldCredentials(), options.Flags.mayHoldCredentials(), must.Sprint(flag))
			must.Eq(t, given.SteeringKey(), options.SteeringKey(), must.Sprint(flag))
		}
	}
}
