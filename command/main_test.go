package command

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	// The signal package keeps one goroutine for good.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop"))
}

// terminal runs commands as a user would.
type terminal struct {
	t       *testing.T
	environ []string
	stdin   string
}

// offline returns a shell whose address no agent can have, so that a test never reaches the developer's own.
func offline(t *testing.T) terminal {
	return terminal{t: t, environ: []string{"PANNIER_ADDR=http://127.0.0.1:0"}}
}

type result struct {
	status         int
	stdout, stderr string
}

func (s terminal) with(pairs ...string) terminal {
	s.environ = append(s.environ[:len(s.environ):len(s.environ)], pairs...)
	return s
}

func (s terminal) typing(input string) terminal {
	s.stdin = input
	return s
}

func (s terminal) run(line string) result {
	var stdout, stderr strings.Builder
	env := Env{Stdin: strings.NewReader(s.stdin), Stdout: &stdout, Stderr: &stderr, Environ: s.environ}
	status := Run(s.t.Context(), env, words(line))
	return result{status, stdout.String(), stderr.String()}
}

// ok runs a command that must succeed and print each of the texts, and returns its output.
func (s terminal) ok(line string, texts ...string) string {
	s.t.Helper()
	r := s.run(line)
	must.Zero(s.t, r.status, must.Sprintf("%s:\n%s%s", line, r.stdout, r.stderr))
	for _, text := range texts {
		must.StrContains(s.t, r.stdout, text)
	}
	return r.stdout
}

// value returns the one word that a command prints.
func (s terminal) value(line string) string {
	s.t.Helper()
	return strings.TrimSpace(s.ok(line))
}

// fails runs a command that must fail, with each of the texts in its error.
func (s terminal) fails(line string, texts ...string) result {
	s.t.Helper()
	r := s.run(line)
	must.NonZero(s.t, r.status, must.Sprintf("%s:\n%s%s", line, r.stdout, r.stderr))
	for _, text := range texts {
		must.StrContains(s.t, r.stderr, text)
	}
	return r
}

var shellWords = regexp.MustCompile(`'[^']*'|\S+`)

// words splits a line at its spaces, except within single quotes.
func words(line string) []string {
	all := shellWords.FindAllString(line, -1)
	for i, word := range all {
		all[i] = strings.Trim(word, "'")
	}
	return all
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
