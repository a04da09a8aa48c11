package command

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/parse/conf"
)

// flags are one command's flags.
type flags struct {
	*flag.FlagSet
	// commandAt, unless zero, is the argument after which there are no flags. The first is 1.
	commandAt int
}

func newFlags() *flags {
	set := flag.NewFlagSet(program, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	return &flags{FlagSet: set}
}

// parse returns the arguments. Flags may come before or after them, up to a "--".
func (f *flags) parse(line []string) (args []string, err error) {
	var given []string
	for i := 0; i < len(line); i++ {
		word := line[i]
		if f.commandAt > 0 && len(args) == f.commandAt {
			args = append(args, line[i:]...)
			break
		}
		if word == "--" {
			args = append(args, line[i+1:]...)
			break
		}
		if len(word) < 2 || word[0] != '-' {
			args = append(args, word)
			continue
		}
		name, _, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		one := f.Lookup(name)
		if one == nil {
			return nil, f.unknown(name)
		}
		given = append(given, word)
		if !hasValue && !isSwitch(one) && i+1 < len(line) {
			i++
			given = append(given, line[i])
		}
	}
	if err := f.Parse(given); err != nil {
		return nil, usageError{err}
	}
	return args, nil
}

func (f *flags) unknown(name string) error {
	if name == "h" || name == "help" {
		return flag.ErrHelp
	}
	var names []string
	f.VisitAll(func(one *flag.Flag) { names = append(names, "-"+one.Name) })
	return usagef("there is no flag -%s%s", name, conf.DidYouMean("-"+name, names))
}

func isSwitch(one *flag.Flag) bool {
	value, ok := one.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}

// given reports whether the command line set the flag.
func (f *flags) given(name string) (found bool) {
	f.Visit(func(one *flag.Flag) { found = found || one.Name == name })
	return found
}

func (f *flags) list(name, usage string) *[]string {
	var values []string
	f.Func(name, usage+" May be repeated.", func(value string) error {
		values = append(values, value)
		return nil
	})
	return &values
}

func (f *flags) pairs(name, usage string) *pairs {
	return (*pairs)(f.list(name, usage))
}

// pairs are KEY=VALUE words. They are checked late, since the flag package
// would repeat a bad one, which may be a secret, in its error.
type pairs []string

func (p pairs) toMap(what string) (map[string]string, error) {
	if len(p) == 0 {
		return nil, nil
	}
	values := map[string]string{}
	for _, pair := range p {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, usagef("%s must be written as KEY=VALUE", what)
		}
		values[key] = value
	}
	return values, nil
}

// span declares a duration that may also be given in days or weeks.
func (f *flags) span(name, usage string) *time.Duration {
	var span time.Duration
	f.Func(name, usage, func(text string) (err error) {
		span, err = parseSpan(text)
		return err
	})
	return &span
}

func parseSpan(text string) (time.Duration, error) {
	errSpan := errors.New("write a length of time such as 90s, 12h or 30d")
	for suffix, unit := range map[string]time.Duration{"d": day, "w": 7 * day} {
		if number, ok := strings.CutSuffix(text, suffix); ok {
			count, err := strconv.ParseFloat(number, 64)
			if span := count * float64(unit); err == nil && span >= 0 && span < math.MaxInt64 {
				return time.Duration(span), nil
			}
			return 0, errSpan
		}
	}
	span, err := time.ParseDuration(text)
	if err != nil || span < 0 {
		return 0, errSpan
	}
	return span, nil
}

func (f *flags) verbose() *bool { return f.Bool("verbose", false, "Show whole IDs and more detail.") }

func (f *flags) yes() *bool { return f.Bool("yes", false, "Do not ask for confirmation.") }

func (f *flags) secrets() *pairs {
	return f.pairs("secret", "Pass the secret `KEY=VALUE` to the plugin, besides those that are stored.")
}

// csiOnly accepts Nomad's -type flag.
func (f *flags) csiOnly() {
	f.Func("type", "The `TYPE` can only be csi.", func(value string) error {
		if !strings.EqualFold(value, "csi") {
			return fmt.Errorf("the only type is %q", "csi")
		}
		return nil
	})
}

// forNomad accepts a switch of Nomad's that has nothing to act on here.
func (f *flags) forNomad(name string) {
	f.Bool(name, false, "Has no effect; accepted for scripts written for Nomad.")
}
