package agentconfig

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// origins are where a configuration's values came from. They are kept until it has been checked.
type origins struct {
	files   []*conf.Value
	flagged []string
	// ignored holds, by dotted key, what the files give for the inapplicable keys.
	ignored map[string][]conf.Field
}

// SetByFlag notes keys, such as "client.servers", whose values are not the files', so that Finish blames no file for them.
func (c *Config) SetByFlag(keys ...string) {
	c.origins.flagged = append(c.origins.flagged, keys...)
}

func (o *origins) noteIgnored(block string, f conf.Field) {
	if o.ignored == nil {
		o.ignored = map[string][]conf.Field{}
	}
	key := strings.TrimPrefix(block+"."+f.Key, ".")
	o.ignored[key] = append(o.ignored[key], f)
}

// Gives reports whether a file has the key, such as "tls.rpc". Finish forgets the files.
func (c *Config) Gives(key string) bool { return c.origins.give(errs.Keys(strings.Split(key, ".")...)) }

// give reports whether a flag or a file has the key.
func (o origins) give(path errs.Path) bool {
	return slices.Contains(o.flagged, path.String()) || slices.ContainsFunc(o.files, func(file *conf.Value) bool {
		_, depth := conf.Decoder{}.Follow(file, reflect.TypeFor[Config](), path)
		return depth == len(path)
	})
}

// locate puts a file and line before an error: those of its key in the last
// file that has it, or else of the nearest block around it.
func (o origins) locate(err error) error {
	path := errs.PathOf(err)
	for i := range path {
		if slices.Contains(o.flagged, path[:i+1].String()) {
			return err
		}
	}
	prefix, deepest := "", 1
	for _, file := range o.files {
		if pos, depth := (conf.Decoder{}).Follow(file, reflect.TypeFor[Config](), path); depth >= deepest {
			prefix, deepest = pos.String()+": ", depth
		}
	}
	return fmt.Errorf("%s%w", prefix, err)
}
