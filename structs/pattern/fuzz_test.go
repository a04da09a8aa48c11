package pattern

import (
	"regexp/syntax"
	"testing"

	"github.com/shoenig/test/must"
)

// FuzzSize checks that a pattern that passes compiles to no more than a small multiple of its size.
func FuzzSize(f *testing.F) {
	for _, seed := range []string{`^(?i)[a-z]{1,63}(\.\pL+|x*?){2,}$`, `(?:(a|){10}\b){0,9}`, `((){9,}?){9}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		size, err := Size(expression)
		if err != nil {
			return
		}
		tree, err := syntax.Parse(expression, syntax.Perl)
		must.NoError(t, err)
		program, err := syntax.Compile(tree.Simplify())
		must.NoError(t, err)
		must.LessEq(t, 4*(size+1), len(program.Inst))
	})
}
