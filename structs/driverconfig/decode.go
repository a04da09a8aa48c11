package driverconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"

	"github.com/pannier-io/pannier/structs/errs"
)

func decode[T any](config json.RawMessage, into *T) error {
	var block map[string]any
	if len(config) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(config))
		decoder.UseNumber()
		if err := decoder.Decode(&block); err != nil {
			return inConfig().Invalid("config is not an object: %v", err)
		}
	}
	if err := decodeValue(block, into); err != nil {
		return cmp.Or(keyErrors(inConfig(), block, reflect.TypeFor[T]()), inConfig().Invalid("config: %v", err))
	}
	return nil
}

func decodeValue(value, into any) error {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: into, ErrorUnused: true, TagName: "key", WeaklyTypedInput: true, DecodeHook: asHCL,
	})
	if err != nil {
		return err
	}
	return decoder.Decode(value)
}

// keyErrors decodes a block key by key to find those at fault, as the library names them only in text.
func keyErrors(at errs.Path, block map[string]any, shape reflect.Type) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(block)) {
		problems = append(problems, keyError(at, name, block[name], shape))
	}
	return errors.Join(problems...)
}

func keyError(at errs.Path, name string, value any, shape reflect.Type) error {
	for field := range shape.Fields() {
		if !strings.EqualFold(field.Tag.Get("key"), name) {
			continue
		}
		err := decodeValue(value, reflect.New(field.Type).Interface())
		if err == nil {
			return nil
		}
		if cause, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
			err = cause.Unwrap()
		}
		return cmp.Or(nestedKeyErrors(at, name, value, field.Type), badKey(at.To(name), ": %v", err))
	}
	return badKey(at.To(name), " is unknown or not supported")
}

// nestedKeyErrors looks inside a value that is a block or a list of them.
func nestedKeyErrors(at errs.Path, name string, value any, shape reflect.Type) error {
	repeats := shape.Kind() == reflect.Slice
	if repeats {
		shape = shape.Elem()
	}
	if shape.Kind() != reflect.Struct {
		return nil
	}
	bodies, isList := value.([]any)
	if !isList {
		bodies = []any{value}
	}
	var problems []error
	for i, body := range bodies {
		key := errs.Key{Name: name}
		if repeats {
			key.Nth = i + 1
		}
		block, _ := body.(map[string]any)
		problems = append(problems, keyErrors(at.ToBlock(key), block, shape))
	}
	return errors.Join(problems...)
}

// asHCL converts as HCL does: true is "true", and blocks that stand for one
// object are merged.
func asHCL(_, to reflect.Type, value any) (any, error) {
	switch value := value.(type) {
	case bool:
		if to.Kind() == reflect.String {
			return strconv.FormatBool(value), nil
		}
	case []any:
		if to.Kind() == reflect.Struct || to.Kind() == reflect.Map {
			merged := map[string]any{}
			for _, element := range value {
				block, ok := element.(map[string]any)
				if !ok {
					return nil, errors.New("expected a block")
				}
				maps.Copy(merged, block)
			}
			return merged, nil
		}
	}
	return value, nil
}
