package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

func (c *call) readBody() (err error) {
	if c.route.rawBody || c.r.ContentLength == 0 {
		return nil
	}
	tooLarge := &api.Error{Status: http.StatusRequestEntityTooLarge, Message: "the request's body is larger than the limit of " + strconv.Itoa(maxBodySize>>20) + " MiB"}
	if c.r.ContentLength > maxBodySize {
		return tooLarge
	}
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // a dead connection fails the read too
	c.body, err = io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxBodySize))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	}
	if err != nil {
		return invalid("the request's body did not arrive: %v", err)
	}
	return control.SetReadDeadline(time.Time{})
}

// decode reads the body. Nomad's tools send keys of their own, so unknown ones are ignored.
func (c *call) decode(into any) error {
	text := bytes.TrimSpace(bytes.TrimPrefix(c.body, []byte("\ufeff")))
	if len(text) == 0 {
		return invalid("the request needs a JSON body")
	}
	if nesting(text) > maxNesting {
		return invalid("the request's body is nested more than %d levels deep", maxNesting)
	}
	err := json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("%s cannot be a JSON %s: it must fit the type %s", cmp.Or(wrong.Field, "the body"), wrong.Value, wrong.Type.Kind())
	}
	if err != nil {
		return invalid("the request's body is not valid: %v", err)
	}
	return nil
}

// id is the wildcard in the route's path.
func (c *call) id() string { return c.r.PathValue("id") }

// sameID fills an ID that a body left out from the path, and refuses one that differs.
func (c *call) sameID(field string, id *string) error {
	if *id = cmp.Or(*id, c.id()); c.id() != "" && *id != c.id() {
		return invalid("%s is %.140q in the body but %.140q in the URL", field, *id, c.id())
	}
	return nil
}

func (c *call) namespace() string { return cmp.Or(c.params.Get("namespace"), structs.DefaultNamespace) }

func (c *call) required(name string) (string, error) {
	if value := c.params.Get(name); value != "" {
		return value, nil
	}
	return "", invalid("the parameter %s is required", name)
}

// flag takes a parameter with no value as true.
func (c *call) flag(name string) (bool, error) {
	if c.params.Has(name) && c.params.Get(name) == "" {
		return true, nil
	}
	return param(c, name, "true or false", strconv.ParseBool)
}

// choice returns one of the words. The first is the default.
func (c *call) choice(name string, words ...string) (string, error) {
	word := cmp.Or(c.params.Get(name), words[0])
	if !slices.Contains(words, word) {
		return "", invalid("the parameter %s must be one of %q; it is %.40q", name, words, word)
	}
	return word, nil
}

func (c *call) number(name string) (int64, error) {
	return param(c, name, "a whole number, not negative", func(text string) (int64, error) {
		n, err := strconv.ParseUint(text, 10, 63)
		return int64(n), err
	})
}

func (c *call) duration(name string) (time.Duration, error) {
	return param(c, name, `a duration such as "90s" or "30d", not negative`, func(text string) (time.Duration, error) {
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

func param[T any](c *call, name, kind string, parse func(string) (T, error)) (value T, err error) {
	text := c.params.Get(name)
	if text == "" {
		return value, nil
	}
	if value, err = parse(text); err != nil {
		err = invalid("the parameter %s must be %s; it is %.40q", name, kind, text)
	}
	return value, err
}

// secrets reads both headers that may carry a plugin's secrets. Its errors show no part of one.
func (c *call) secrets() (structs.Secrets, error) {
	secrets := structs.Secrets{}
	for _, line := range c.r.Header.Values(api.HeaderSecrets) {
		for pair := range strings.SplitSeq(line, ",") {
			if key, value, ok := strings.Cut(pair, "="); ok {
				secrets[strings.TrimSpace(key)] = value
			} else if strings.TrimSpace(pair) != "" {
				return nil, invalid("%s must be key=value pairs between commas; a value with a comma needs %s", api.HeaderSecrets, api.HeaderSecret)
			}
		}
	}
	for _, line := range c.r.Header.Values(api.HeaderSecret) {
		pairs, err := url.ParseQuery(line)
		if err != nil {
			return nil, invalid("%s must be key=value, escaped as in a URL's query", api.HeaderSecret)
		}
		for key := range pairs {
			secrets[key] = pairs.Get(key)
		}
	}
	return secrets, secrets.Validate()
}
