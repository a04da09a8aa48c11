package jobspec

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

var driverConfigs = map[string]reflect.Type{
	driverconfig.DriverExec:    reflect.TypeFor[driverconfig.Process](),
	driverconfig.DriverRawExec: reflect.TypeFor[driverconfig.Process](),
	driverconfig.DriverPodman:  reflect.TypeFor[driverconfig.Podman](),
	driverconfig.DriverDocker:  reflect.TypeFor[driverconfig.Docker](),
}

// checkDriverKeys finds each misspelt driver or config key in a job, group or task while its line
// is still known. It removes such keys, so that package driverconfig judges only the others' values.
func checkDriverKeys(parent *conf.Value) (problems []error) {
	driver := parent.Get("driver")
	for _, f := range parent.Fields {
		switch {
		case f.Key == "group" || f.Key == "task":
			problems = append(problems, checkDriverKeys(f.Value)...)
		case f.Key == "driver" && driverConfigs[driver.Text] == nil:
			if hint := conf.DidYouMean(driver.Text, slices.Collect(maps.Keys(driverConfigs))); hint != "" {
				problems = append(problems, f.Pos.Errorf("driver %s is not supported%s", errs.Quote(driver.Text), hint))
			}
		case f.Key == "config" && driver != nil && driverConfigs[driver.Text] != nil:
			problems = append(problems, checkKeys(driver.Text+" config", f.Value, driverConfigs[driver.Text])...)
		}
	}
	return problems[:min(len(problems), maxProblems)]
}

const maxProblems = 50

func checkKeys(path string, block *conf.Value, shape reflect.Type) (problems []error) {
	if shape.Kind() == reflect.Slice {
		shape = shape.Elem()
	}
	if shape.Kind() != reflect.Struct {
		return nil
	}
	known := map[string]reflect.Type{}
	for field := range shape.Fields() {
		known[field.Tag.Get("key")] = field.Type
	}
	bodies, _ := block.Objects()
	for _, body := range bodies {
		body.Fields = slices.DeleteFunc(body.Fields, func(f conf.Field) bool {
			switch inner := known[strings.ToLower(f.Key)]; {
			case inner != nil:
				problems = append(problems, checkKeys(path+"."+f.Key, f.Value, inner)...)
				return false
			case len(problems) < maxProblems:
				hint := conf.DidYouMean(f.Key, slices.Collect(maps.Keys(known)))
				problems = append(problems, f.Pos.Errorf("key %s in %s is unknown or not supported%s", errs.Quote(f.Key), path, hint))
			}
			return true
		})
	}
	return problems
}
