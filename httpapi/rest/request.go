package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

// Decode reads the body. Nomad's tools send keys of their own, so unknown ones are ignored.
func (c *Call) Decode(into any) error {
	text := bytes.TrimSpace(bytes.TrimPrefix(c.Body, []byte("\ufeff")))
	if len(text) == 0 {
		return Invalid("the request needs a JSON body")
	}
	if nesting(text) > maxNesting {
		return Invalid("the request's body is nested more than %d levels deep", maxNesting)
	}
	err := json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Invalid("%s cannot be a JSON %s: it must fit the type %s", cmp.Or(wrong.Field, "the body"), wrong.Value, wrong.Type.Kind())
	}
	if err != nil {
		return Invalid("the request's body is not valid: %v", err)
	}
	return nil
}

// ID is the wildcard in the route's path.
func (c *Call) ID() string { return c.Request.PathValue("id") }

// SameID fills an ID that a body left out from the path, and refuses one that differs.
func (c *Call) SameID(field string, id *string) error {
	if *id = cmp.Or(*id, c.ID()); c.ID() != "" && *id != c.ID() {
		return Invalid("%s is %.140q in the body but %.140q in the URL", field, *id, c.ID())
	}
	return nil
}

func (c *Call) Namespace() string { return cmp.Or(c.Params.Get("namespace"), structs.DefaultNamespace) }

// Secrets reads both headers that may carry a plugin's secrets. Its errors show no part of one.
func (c *Call) Secrets() (structs.Secrets, error) {
	secrets := structs.Secrets{}
	for _, line := range c.Request.Header.Values(api.HeaderSecrets) {
		for pair := range strings.SplitSeq(line, ",") {
			if key, value, ok := strings.Cut(pair, "="); ok {
				secrets[strings.TrimSpace(key)] = value
			} else if strings.TrimSpace(pair) != "" {
				return nil, Invalid("%s must be key=value pairs between commas; a value with a comma needs %s", api.HeaderSecrets, api.HeaderSecret)
			}
		}
	}
	for _, line := range c.Request.Header.Values(api.HeaderSecret) {
		pairs, err := url.ParseQuery(line)
		if err != nil {
			return nil, Invalid("%s must be key=value, escaped as in a URL's query", api.HeaderSecret)
		}
		for key := range pairs {
			secrets[key] = pairs.Get(key)
		}
	}
	for _, value := range secrets {
		if !utf8.ValidString(value) {
			return nil, Invalid("a secret is not UTF-8 text")
		}
	}
	return secrets, secrets.Validate()
}

// maxNesting is how deep a body's JSON may nest: a job file's limit, with a list around each block.
const maxNesting = 160

// nesting returns how deep the brackets of JSON text go.
func nesting(text []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '"':
			quoted = !quoted
		case quoted && b == '\\':
			i++
		case quoted:
		case b == '{' || b == '[':
			depth++
			deepest = max(deepest, depth)
		case b == '}' || b == ']':
			depth--
		}
	}
	return deepest
}
