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
