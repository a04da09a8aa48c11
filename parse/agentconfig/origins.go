package agentconfig

import (
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// origins are where a configuration's values came from. They are kept until it has been checked.
type origins struct {
	files   []*conf.Value
	flagged [][]errs.Key
}

// SetByFlag notes keys whose values are not the files', so that Finish blames no file for them.
func (c *Config) SetByFlag(keys ...string) {
	for _, key := range keys {
		c.origins.flagged = append(c.origins.flagged, errs.KeyPath(key))
	}
}

// locate puts a file and line before a finding: those of its key in the last
// file that has it, or else of the nearest block around it.
func (o origins) locate(finding string) string {
	path := errs.KeyPath(finding)
	if slices.ContainsFunc(o.flagged, func(key []errs.Key) bool { return slices.Equal(key, path[:min(len(key), len(path))]) }) {
		return finding
	}
	prefix, deepest := "", 1
	for _, file := range o.files {
		if pos, depth := (conf.Decoder{}).Follow(file, reflect.TypeFor[Config](), path); depth >= deepest {
			prefix, deepest = pos.String()+": ", depth
		}
	}
	return prefix + finding
}
