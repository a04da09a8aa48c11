package pattern

import (
	"regexp/syntax"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

func TestSizeFollowsTheCompiledProgram(t *testing.T) {
	for _, expression := range []string{
		``, `^(web|db)-\d+$`, `^[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63}){0,10}$`, `(?i)^\pL{1,64}$`, `(a?){1000}`, `((a|bc){10,}){50}`,
		strings.Repeat("host-a.example.com|", 200) + "z",
	} {
		size, err := Size(expression)
		must.NoError(t, err, must.Sprint(expression))
		tree, err := syntax.Parse(expression, syntax.Perl)
		must.NoError(t, err)
		program, err := syntax.Compile(tree.Simplify())
		must.NoError(t, err)
		must.LessEq(t, 2*size+2, len(program.Inst), must.Sprint(expression))
	}
}

func TestWhatIsCostlyIsRefused(t *testing.T) {
	for name, expression := range map[string]string{
		"long":           strings.Repeat("a", MaxSize+1),
		"repeated":       `(?:abcdefghijk){1000}`,
		"nested repeats": `((?:abcdefghijk){100,}){10}`,
		"wide repeated":  `^\pL{900}`,
		"many classes":   "[" + strings.Repeat(`\pL`, 300) + "]",
		"folded ranges":  "(?i)" + strings.Repeat(`[B-\x{1e900}]`, 20),
	} {
		_, err := Size(expression)
		must.ErrorIs(t, err, ErrTooLarge, must.Sprint(name))
	}
	_, err := Size("(")
	must.ErrorContains(t, err, "missing closing )")
}
