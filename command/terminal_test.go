package command

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shoenig/test/must"
)

func TestEscapeCountsOnlyAtTheStartOfALine(t *testing.T) {
	for keys, want := range map[string]struct {
		text string
		err  error
	}{
		"~.":         {"", errEscaped},
		"ls\r~.more": {"ls\r", errEscaped},
		"~\r~.":      {"~\r", errEscaped},
		"cd ~.":      {"cd ~.", nil},
		"~~.":        {"~.", nil},
		"~/bin\n":    {"~/bin\n", nil},
	} {
		for _, from := range []io.Reader{strings.NewReader(keys), iotest.OneByteReader(strings.NewReader(keys))} {
			text, err := io.ReadAll(&escapeReader{from: from, char: '~'})
			must.Eq(t, want.text, string(text))
			must.Eq(t, want.err, err)
		}
	}
}

func TestFlagsEndWhereTheCommandToRunBegins(t *testing.T) {
	for line, want := range map[string][]string{
		"-task web 9d3e ls -task -h": {"9d3e", "ls", "-task", "-h"},
		"9d3e -task web ls -- -l":    {"9d3e", "ls", "--", "-l"},
		"-task web 9d3e -- -odd -l":  {"9d3e", "-odd", "-l"},
	} {
		f := allocExec.ownFlags()
		args, err := f.parse(strings.Fields(line))
		must.NoError(t, err)
		must.Eq(t, want, args)
		must.Eq(t, "web", f.Lookup("task").Value.String())
	}
	must.NoError(t, allocExec.checkArgs([]string{"9d3e", "echo", ""}))
	must.Error(t, allocExec.checkArgs([]string{"9d3e", ""}))
}
