package agentconfig

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

// keysOf lists the keys of a block, and those of the blocks inside it.
func keysOf(block reflect.Type) (keys []string) {
	if block.Kind() == reflect.Map || block.Kind() == reflect.Pointer {
		return keysOf(block.Elem())
	}
	if block.Kind() != reflect.Struct {
		return nil
	}
	for field := range block.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("hcl"), ","); key != "" {
			keys = append(append(keys, key), keysOf(field.Type)...)
		} else if field.Anonymous {
			keys = append(keys, keysOf(field.Type)...)
		}
	}
	return keys
}

func TestTheManualNamesEveryKey(t *testing.T) {
	page, err := os.ReadFile("../../docs/agent-configuration.md")
	must.NoError(t, err)
	prose := regexp.MustCompile("(?s)```.*?```").ReplaceAllString(string(page), "")
	code := strings.Join(regexp.MustCompile("`[^`]+`").FindAllString(prose, -1), " ")
	named := regexp.MustCompile(`\w[\w-]*`).FindAllString(code, -1)
	keys := keysOf(reflect.TypeFor[Config]())
	must.SliceContains(t, keys, "max_wait_for_unmount")
	for _, key := range keys {
		test.SliceContains(t, named, key)
	}
}
