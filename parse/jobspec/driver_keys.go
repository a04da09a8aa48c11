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
	driverconfig.DriverDocker:  reflect.TypeFor[driverconfig.Docker](),
}

// checkDriverKeys finds a misspelt driver or config key in a job, group or
// task while its line is still known. Package driverconfig judges the values.
func checkDriverKeys(parent *conf.Value) error {
	driver := parent.Get("driver")
	for _, f := range parent.Fields {
		var err error
		switch {
		case f.Key == "group" || f.Key == "task":
			err = checkDriverKeys(f.Value)
		case f.Key == "driver" && driverConfigs[driver.Text] == nil:
			if hint := conf.DidYouMean(driver.Text, slices.Collect(maps.Keys(driverConfigs))); hint != "" {
				err = f.Pos.Errorf("driver %s is not supported%s", errs.Quote(driver.Text), hint)
			}
		case f.Key == "config" && driver != nil && driverConfigs[driver.Text] != nil:
			err = checkKeys(driver.Text+" config", f.Value, driverConfigs[driver.Text])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkKeys(path string, block *conf.Value, shape reflect.Type) error {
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
		for _, f := range body.Fields {
			inner := known[strings.ToLower(f.Key)]
			if inner == nil {
				hint := conf.DidYouMean(f.Key, slices.Collect(maps.Keys(known)))
				return f.Pos.Errorf("key %s in %s is unknown or not supported%s", errs.Quote(f.Key), path, hint)
			}
			if err := checkKeys(path+"."+f.Key, f.Value, inner); err != nil {
				return err
			}
		}
	}
	return nil
}
