package shell

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestShellWordQuotesOnlyWhatAShellWouldChange(t *testing.T) {
	for word, want := range map[string]string{
		"db-1.a": "db-1.a", "": "''", "db[0]": "'db[0]'", "a b": "'a b'", "$x": "'$x'", "it's": `'it'\''s'`,
	} {
		must.Eq(t, want, Quote(word))
	}
}
