package convert

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

// jobKey is the way from api.Job to one key. It reads the tags afresh, to be a check on keysOf.
type jobKey []reflect.StructField

func allKeys() []jobKey { return keysBelow(nil, reflect.TypeFor[api.Job]()) }

func keysBelow(parent jobKey, t reflect.Type) (keys []jobKey) {
	for field := range t.Fields() {
		if !field.IsExported() || hasOption(field, "convert", "output") {
			continue
		}
		k, block := append(slices.Clip(parent), field), blockOf(field.Type)
		if block == nil || !isKept(field) {
			keys = append(keys, k)
		}
		if block != nil && !hasTag(field, "refused") {
			keys = append(keys, keysBelow(k, block)...)
		}
	}
	return keys
}

func hasTag(field reflect.StructField, tag string) bool {
	_, ok := field.Tag.Lookup(tag)
	return ok
}

func hasOption(field reflect.StructField, tag, option string) bool {
	return slices.Contains(strings.Split(field.Tag.Get(tag), ","), option)
}

func hclName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("hcl"), ",")
	return name
}

func isKept(field reflect.StructField) bool {
	unsupported := (hasTag(field, "refused") || hasTag(field, "ignored")) && !hasTag(field, "only")
	return !unsupported && !hasOption(field, "convert", "unused")
}

func (k jobKey) field() reflect.StructField { return k[len(k)-1] }

func (k jobKey) String() string {
	return strings.Join(each(k, func(f reflect.StructField) string { return f.Name }), ".")
}

func (k jobKey) stored() bool {
	return !slices.ContainsFunc(k, func(f reflect.StructField) bool { return !isKept(f) })
}

func (k jobKey) inHCL() bool {
	return !slices.ContainsFunc(k, func(f reflect.StructField) bool { return hclName(f) == "-" })
}

func (k jobKey) samples() []reflect.Value { return samplesOf(k.field()) }

func (k jobKey) supportedSamples() []reflect.Value {
	return slices.DeleteFunc(k.samples(), func(v reflect.Value) bool {
		return slices.Contains(strings.Fields(k.field().Tag.Get("only")), fmt.Sprint(v))
	})
}

// samplesOf returns two values or more for a key, so that one at least is not its default.
func samplesOf(field reflect.StructField) []reflect.Value {
	t := elem(field.Type)
	var samples []any
	switch {
	case blockOf(t) != nil:
		value := reflect.New(t).Elem()
		addBlock(value, true)
		return []reflect.Value{value}
	case hasTag(field, "oneof"):
		samples = each(strings.Fields(field.Tag.Get("oneof")), func(word string) any { return word })
	case t == reflect.TypeFor[time.Duration]():
		samples = []any{7 * time.Second, 11 * time.Second}
	case t.Kind() == reflect.String:
		samples = []any{"first", "second"}
	case t.Kind() == reflect.Bool:
		samples = []any{true, false}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.String:
		samples = []any{[]string{"first", "second"}}
	case t == reflect.TypeFor[map[string][]string]():
		samples = []any{map[string][]string{"a": {"b", "c"}}}
	case t.Kind() == reflect.Map:
		value := reflect.New(t)
		if json.Unmarshal([]byte(`{"a": "b"}`), value.Interface()) != nil {
			panic("no sample for " + t.String())
		}
		return []reflect.Value{value.Elem()}
	case hasOption(field, "hcl", "signed") && hasTag(field, "only"):
		samples = []any{7, 11, -1}
	default:
		samples = []any{7, 11}
	}
	return each(samples, func(sample any) reflect.Value { return reflect.ValueOf(sample).Convert(t) })
}

// addBlock makes v an empty block or a collection of one, and returns the block. If valid, it has its label and required keys.
func addBlock(v reflect.Value, valid bool) reflect.Value {
	switch v.Kind() {
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return addBlock(v.Index(0), valid)
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		block := addBlock(item, valid)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("first"), item)
		return block
	}
	block := allocate(v)
	for field, value := range block.Fields() {
		if valid && (hasOption(field, "hcl", "label") || hasOption(field, "hcl", "required")) {
			allocate(value).Set(samplesOf(field)[0])
		}
	}
	return block
}

// build returns a job with the blocks that lead to the key, and the key's field in it.
func (k jobKey) build(valid bool) (*api.Job, reflect.Value) {
	job := &api.Job{}
	at := reflect.ValueOf(job).Elem()
	// What a job hands down needs a group to show in.
	addBlock(reflect.ValueOf(&job.TaskGroups).Elem(), true)
	for _, field := range k {
		at = addBlock(at, valid).FieldByIndex(field.Index)
	}
	return job, at
}

func (k jobKey) emptyBlocks() *api.Job {
	job, _ := k.build(false)
	return job
}

func (k jobKey) jobWithout() *api.Job {
	job, _ := k.build(true)
	return k.withWhatItNeeds(job)
}

// withWhatItNeeds adds what a key means nothing without.
func (k jobKey) withWhatItNeeds(job *api.Job) *api.Job {
	switch k.field().Name {
	case "HealthCheck":
		job.TaskGroups[0].Services = []*api.Service{{Checks: []api.ServiceCheck{{Type: "tcp"}}}}
	case "Stagger":
		job.Type = new("system")
	}
	return job
}

func (k jobKey) jobWith(sample reflect.Value) *api.Job {
	job, field := k.build(true)
	allocate(field).Set(sample)
	for _, group := range job.TaskGroups {
		if volume := group.Volumes["first"]; volume != nil {
			group.Volumes = map[string]*api.VolumeRequest{volume.Name: volume}
		}
	}
	return k.withWhatItNeeds(job)
}

// valueIn returns the key's value in the first block of each kind. It is not valid if the job lacks it.
func (k jobKey) valueIn(job *api.Job) reflect.Value {
	at := reflect.ValueOf(job).Elem()
	for _, field := range k {
		blocks := blocksIn(at)
		if len(blocks) == 0 {
			return reflect.Value{}
		}
		at = blocks[0].FieldByIndex(field.Index)
	}
	return reflect.Indirect(at)
}

func blocksIn(v reflect.Value) (blocks []reflect.Value) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		return []reflect.Value{v}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			blocks = append(blocks, reflect.Indirect(item))
		}
	}
	return blocks
}

// hclBlock writes the blocks that v holds as a job file would.
func hclBlock(name string, v reflect.Value) (text string) {
	for _, block := range blocksIn(v) {
		label, body := "", ""
		for field, value := range block.Fields() {
			switch {
			case value.IsZero():
			case hasOption(field, "hcl", "label"):
				label = hclValue(value)
			case blockOf(field.Type) != nil:
				body += hclBlock(hclName(field), value)
			default:
				body += hclName(field) + " = " + hclValue(value) + "\n"
			}
		}
		text += fmt.Sprintf("%s %s {\n%s}\n", name, label, body)
	}
	return text
}

func hclValue(v reflect.Value) string {
	value := reflect.Indirect(v).Interface()
	if d, ok := value.(time.Duration); ok {
		value = d.String()
	}
	text, _ := json.Marshal(value)
	return string(text)
}
