// Package command is Pannier's command line, with a file for each subcommand.
//
// A command is declared once, as a spec; its flag parsing, help, shell
// completion and page in the manual all come from that. Results go to standard
// output, and warnings, questions and progress to standard error. Text from
// the cluster is printed with its control characters spelt out.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/cli"

	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/parse/conf"
)

const program = "pannier"

// Env is the process's side of a command.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Environ holds NAME=value pairs.
	Environ []string
}

func (e Env) lookup(name string) (value string) {
	for _, pair := range e.Environ {
		if rest, ok := strings.CutPrefix(pair, name+"="); ok {
			value = rest
		}
	}
	return value
}

// Run carries out a command line and returns its exit status.
func Run(ctx context.Context, env Env, args []string) int {
	app := &cli.CLI{
		Name:         program,
		Version:      version.String(),
		Args:         args,
		Commands:     map[string]cli.CommandFactory{},
		Autocomplete: true,
		HelpFunc:     rootHelp,
		HelpWriter:   env.Stdout,
		ErrorWriter:  env.Stderr,
	}
	add := func(name string, command cli.Command) {
		app.Commands[name] = func() (cli.Command, error) { return command, nil }
	}
	for name := range groups {
		add(name, &group{name: name, env: env})
	}
	for _, s := range commands() {
		command := &bound{spec: s, ctx: ctx, env: env}
		add(s.name, command)
		for _, alias := range s.aliases {
			add(alias, command)
			app.HiddenCommands = append(app.HiddenCommands, alias)
		}
	}
	if name := app.Subcommand(); name != "" && app.Commands[name] == nil && env.lookup("COMP_LINE") == "" {
		return unknownCommand(env, "", strings.Fields(name)[0])
	}
	status, err := app.Run()
	if err != nil {
		newConsole(env, colorAuto).fail(err)
	}
	return status
}

// bound is a spec as hashicorp/cli runs it.
type bound struct {
	*spec
	ctx context.Context
	env Env
}

func (b *bound) Synopsis() string { return b.summary }

func (b *bound) Run(args []string) int {
	c, action, args, err := b.prepare(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(b.env.Stdout, b.Help())
		return 0
	}
	if err == nil {
		err = action(c, args)
	}
	if c.api != nil {
		c.api.Close()
		err = withAdvice(err)
	}
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	c.fail(err)
	if _, ok := errors.AsType[usageError](err); ok {
		c.note("Usage: %s", b.usage())
		c.note("For more, run: %s %s -h", program, b.name)
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	return 1
}

// prepare reads the command line. The call that it returns can print even when it fails.
func (b *bound) prepare(line []string) (*call, action, []string, error) {
	f := b.newFlags()
	action := b.setup(f)
	var common *connection
	if !b.offline {
		common = f.connection(b.env)
	}
	args, err := f.parse(line)
	c := &call{console: newConsole(b.env, common.color(b.env)), ctx: b.ctx, env: b.env}
	if err == nil {
		err = b.checkArgs(args)
	}
	if err == nil && !b.offline {
		err = c.connect(common.config)
	}
	return c, action, args, err
}

// usageError is a mistake in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitError is a failure with a status other than 1.
type exitError struct {
	error
	status int
}

// exitStatus passes on the status of another program, which has said all that there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// group is a word such as "volume", which only leads to other commands.
type group struct {
	name string
	env  Env
}

func (g *group) Synopsis() string { return groups[g.name] }

func (g *group) Help() string {
	var examples []string
	for _, s := range commands() {
		if strings.HasPrefix(s.name, g.name+" ") && len(examples) < 3 {
			examples = append(examples, program+" "+s.examples[0])
		}
	}
	return fmt.Sprintf("Usage: %s %s <subcommand> [options] [args]\n\n  %s.\n\nExamples:\n\n  %s",
		program, g.name, groups[g.name], strings.Join(examples, "\n  "))
}

func (g *group) Run(args []string) int {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return cli.RunResultHelp
	}
	return unknownCommand(g.env, g.name+" ", args[0])
}

func unknownCommand(env Env, parent, word string) int {
	var choices []string
	for _, s := range commands() {
		if rest, ok := strings.CutPrefix(s.name, parent); ok {
			choices = append(choices, strings.Fields(rest)[0])
		}
	}
	out := newConsole(env, colorAuto)
	out.fail(fmt.Errorf("there is no command %q%s", parent+word, conf.DidYouMean(word, choices)))
	out.note("For a list, run: %s %s-h", program, parent)
	return 1
}
