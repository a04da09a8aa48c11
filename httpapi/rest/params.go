package rest

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// params are those of the URL's query. A method's error names the parameter.
type params struct{ url.Values }

func (p params) Required(name string) (string, error) {
	if value := p.Get(name); value != "" {
		return value, nil
	}
	return "", Invalid("the parameter %s is required", name)
}

// Flag takes a parameter with no value as true.
func (p params) Flag(name string) (bool, error) {
	if p.Has(name) && p.Get(name) == "" {
		return true, nil
	}
	return param(p, name, "true or false", strconv.ParseBool)
}

// Choice returns one of the words. The first is the default.
func (p params) Choice(name string, words ...string) (string, error) {
	word := cmp.Or(p.Get(name), words[0])
	if !slices.Contains(words, word) {
		return "", Invalid("the parameter %s must be one of %q; it is %.40q", name, words, word)
	}
	return word, nil
}

func (p params) Number(name string) (int64, error) {
	return param(p, name, "a whole number, not negative", func(text string) (int64, error) {
		n, err := strconv.ParseUint(text, 10, 63)
		return int64(n), err
	})
}

func (p params) Duration(name string) (time.Duration, error) {
	return param(p, name, `a duration such as "90s" or "30d", not negative`, func(text string) (time.Duration, error) {
		if days, ok := strings.CutSuffix(text, "d"); ok {
			n, err := strconv.ParseUint(days, 10, 16)
			return time.Duration(n) * 24 * time.Hour, err
		}
		d, err := time.ParseDuration(text)
		if d < 0 {
			err = strconv.ErrRange
		}
		return d, err
	})
}

// ChoiceOrNone is for a filter, which has no default.
func (p params) ChoiceOrNone(name string, words ...string) (string, error) {
	if p.Get(name) == "" {
		return "", nil
	}
	return p.Choice(name, words...)
}

func param[T any](p params, name, kind string, parse func(string) (T, error)) (value T, err error) {
	text := p.Get(name)
	if text == "" {
		return value, nil
	}
	if value, err = parse(text); err != nil {
		err = Invalid("the parameter %s must be %s; it is %.40q", name, kind, text)
	}
	return value, err
}
