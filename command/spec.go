package command

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/cli"
)

// spec declares a command.
type spec struct {
	name    string
	aliases []string
	// args names the arguments, as in "VOLUME [KEY=VALUE...]". It decides how
	// many are accepted, and each name decides what the shell completes.
	args    string
	summary string
	about   string
	// examples are command lines without the program's name.
	examples []string
	// offline is true if the command never talks to an agent.
	offline bool
	// runsCommand is true if the last argument is a command line, in which nothing is taken for a flag.
	runsCommand bool
	// setup declares the command's flags, and returns what to do once they are read.
	setup func(*flags) action
}

type action func(c *call, args []string) error

// noFlags is the setup of a command that has none of its own.
func noFlags(run action) func(*flags) action { return func(*flags) action { return run } }

func (s *spec) usage() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s [options] %s", program, s.name, s.args))
}

func (s *spec) checkArgs(args []string) error {
	names := strings.Fields(s.args)
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
	}
	if len(args) > len(names) && !strings.Contains(s.args, "...") {
		return usagef("unexpected argument %q", args[len(names)])
	}
	// An unset shell variable must not become a prefix that matches everything.
	if i := slices.Index(args, ""); i >= 0 && (!s.runsCommand || i < len(names)) {
		return usagef("%s is empty", strings.Trim(names[min(i, len(names)-1)], "[]."))
	}
	return nil
}

func (s *spec) ownFlags() *flags {
	f := s.newFlags()
	s.setup(f)
	return f
}

func (s *spec) newFlags() *flags {
	f := newFlags()
	if s.runsCommand {
		f.commandAt = len(strings.Fields(s.args))
	}
	return f
}

// Help is the text of -h.
func (s *spec) Help() string {
	sections := []string{"Usage: " + s.usage(), wrap(s.summary+". "+s.about, "  ")}
	section := func(title, body string) {
		if body != "" {
			sections = append(sections, title+":", body)
		}
	}
	section("Examples", "  "+program+" "+strings.Join(s.examples, "\n  "+program+" "))
	section("Options", s.ownFlags().help())
	if !s.offline {
		section("Connection options", connectionFlags().help())
	}
	return strings.Join(sections, "\n\n")
}

func (f *flags) help() string {
	var lines []string
	f.VisitAll(func(one *flag.Flag) {
		spelling, meaning := describe(one)
		lines = append(lines, "  "+spelling, wrap(meaning, "      "))
	})
	return strings.Join(lines, "\n")
}

// describe takes the name of a flag's value from the word in backquotes in its usage.
func describe(one *flag.Flag) (spelling, meaning string) {
	value, meaning := flag.UnquoteUsage(one)
	if !slices.Contains([]string{"", "0", "0s", "false"}, one.DefValue) {
		meaning += " The default is " + one.DefValue + "."
	}
	return strings.TrimSpace("-" + one.Name + " " + value), meaning
}

func rootHelp(available map[string]cli.CommandFactory) string {
	summaries := maps.Clone(groups)
	var short []string
	for _, s := range commands() {
		summaries[s.name] = s.summary
		for _, alias := range s.aliases {
			if !strings.Contains(alias, " ") && !strings.Contains(alias, "-") {
				short = append(short, fmt.Sprintf("  %-10s %s", alias, s.name))
			}
		}
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(available)) {
		lines = append(lines, fmt.Sprintf("  %-10s %s", name, summaries[name]))
	}
	return `Usage: pannier <command> [options] [args]

Commands:

` + strings.Join(lines, "\n") + `

Short for:

` + strings.Join(short, "\n") + `

Examples:

  pannier agent -dev               a whole cluster in one process
  pannier volume explain db        what a volume is doing, and why
  pannier volume create -h         help on a command
  pannier -autocomplete-install    set up completion for bash, zsh or fish`
}
