package command

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/cli.md")

const (
	manualPath   = "../docs/cli.md"
	manualMarker = "<!-- The rest is generated: go test ./command -run Manual -update -->\n"
)

func TestManualMatchesTheCommands(t *testing.T) {
	text, err := os.ReadFile(manualPath)
	must.NoError(t, err)
	prose, _, found := strings.Cut(string(text), manualMarker)
	must.True(t, found)
	want := prose + manualMarker + reference()
	if *update {
		must.NoError(t, os.WriteFile(manualPath, []byte(want), 0o644))
		return
	}
	must.Eq(t, want, string(text), must.Sprint("run: go test ./command -run Manual -update"))
}

func reference() string {
	var b strings.Builder
	b.WriteString("\n## Connection options\n" + flagTable(connectionFlags()) + "\n## Commands\n\n| Command | What it does |\n|---|---|\n")
	for _, s := range commands() {
		fmt.Fprintf(&b, "| [`%s`](#%s) | %s |\n", s.name, strings.ReplaceAll(s.name, " ", "-"), s.summary)
	}
	for _, s := range commands() {
		fmt.Fprintf(&b, "\n### %s\n\n`%s`", s.name, s.usage())
		for _, alias := range s.aliases {
			fmt.Fprintf(&b, ", or `%s %s`", program, alias)
		}
		fmt.Fprintf(&b, "\n\n%s\n\n```sh\n%s %s\n```\n", wrap(s.summary+". "+s.about, ""), program, strings.Join(s.examples, "\n"+program+" "))
		b.WriteString(flagTable(s.ownFlags()))
	}
	return b.String()
}

func flagTable(f *flags) string {
	var rows string
	f.VisitAll(func(one *flag.Flag) {
		spelling, meaning := describe(one)
		rows += fmt.Sprintf("| `%s` | %s |\n", spelling, strings.ReplaceAll(meaning, "$", `\$`))
	})
	if rows == "" {
		return ""
	}
	return "\n| Flag | Meaning |\n|---|---|\n" + rows
}

// accepts checks a command line as far as can be done without running it.
func accepts(line string) (*spec, []string, error) {
	var best *spec
	var rest string
	for _, s := range commands() {
		for _, name := range append([]string{s.name}, s.aliases...) {
			if after, ok := strings.CutPrefix(line+" ", name+" "); ok {
				best, rest = s, after
			}
		}
	}
	if best == nil {
		return nil, nil, fmt.Errorf("no command fits %q", line)
	}
	f := best.ownFlags()
	if !best.offline {
		f.connection(Env{})
	}
	args, err := f.parse(words(rest))
	return best, args, err
}

func TestEveryCommandHasHelpWithAnExampleThatParses(t *testing.T) {
	for _, s := range commands() {
		must.SliceNotEmpty(t, s.examples, must.Sprint(s.name))
		for _, example := range s.examples {
			got, args, err := accepts(example)
			must.NoError(t, err, must.Sprint(example))
			must.EqOp(t, s, got)
			must.NoError(t, s.checkArgs(args), must.Sprint(example))
		}
		for _, name := range append([]string{s.name}, s.aliases...) {
			offline(t).ok(name+" -h", "Usage: pannier "+s.name, "Examples:", s.examples[0])
		}
		if parent := s.name[:max(0, strings.LastIndex(s.name, " "))]; parent != "" {
			offline(t).ok(parent+" -h", groups[parent]+".", "Examples:", s.summary)
		}
	}
}

func TestEveryReadTakesJSONAndATemplate(t *testing.T) {
	reads := []string{"status", "list", "info", "self", "inspect", "explain", "members", "list-peers", "metrics", "version"}
	for _, s := range commands() {
		if slices.Contains(reads, s.name[strings.LastIndex(s.name, " ")+1:]) {
			must.NotNil(t, s.ownFlags().Lookup("json"), must.Sprint(s.name))
			must.NotNil(t, s.ownFlags().Lookup("t"), must.Sprint(s.name))
		}
	}
}

func TestTroubleshootingNamesRealCommands(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(filepath.Dir(manualPath), "troubleshooting.md"))
	must.NoError(t, err)
	lines := regexp.MustCompile("(?m)(?:^|^\\$ |`)pannier ([^`|#\n]+)").FindAllStringSubmatch(string(text), -1)
	must.SliceNotEmpty(t, lines)
	for _, line := range lines {
		_, _, err := accepts(line[1])
		must.NoError(t, err, must.Sprint(line[0]))
	}
}
