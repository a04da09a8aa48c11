package conf

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

func (d *Decoder) list(path string, k key, v *Value, target reflect.Value) {
	if v.Kind != List {
		d.errorf(v.Pos, `%s must be a list, as in ["a", "b"], not %s`, path, v.Kind)
		return
	}
	items := reflect.MakeSlice(target.Type(), len(v.Items), len(v.Items))
	for i, item := range v.Items {
		d.scalar(path, k, item, items.Index(i))
	}
	if k.appends {
		items = reflect.AppendSlice(target, items)
	}
	target.Set(items)
}

func (d *Decoder) scalar(path string, k key, v *Value, target reflect.Value) {
	if !v.isScalar() {
		d.errorf(v.Pos, "%s must be a single value, not %s", path, v.Kind)
		return
	}
	var err error
	switch target.Kind() {
	case reflect.String:
		err = setString(k, v.Text, target)
	case reflect.Bool:
		err = setBool(v.Text, target)
	default:
		err = d.setInt(k, v, target)
	}
	if err != nil {
		d.errorf(v.Pos, "%s: %v", path, err)
	}
}

func setString(k key, text string, target reflect.Value) (err error) {
	switch {
	case text == "" && k.required:
		return errors.New("must not be empty")
	case text != "" && len(k.oneOf) > 0:
		text, err = OneOf(text, k.oneOf...)
	}
	target.SetString(text)
	return err
}

func setBool(text string, target reflect.Value) error {
	b, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return fmt.Errorf("%s is neither true nor false", errs.Quote(text))
	}
	target.SetBool(b)
	return nil
}

func (d *Decoder) setInt(k key, v *Value, target reflect.Value) error {
	if k.bytes {
		size, err := ParseSize(v.Text)
		target.SetInt(size)
		return err
	}
	if target.Type() == reflect.TypeFor[time.Duration]() && (!d.APINames || v.Kind != Number) {
		duration, err := parseDuration(v.Text)
		target.SetInt(int64(duration))
		return err
	}
	// Some tools write every JSON number with a point.
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(v.Text), ".0"), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return fmt.Errorf("%s is not a whole number", errs.Quote(v.Text))
	case n < 0 && !k.signed:
		return fmt.Errorf("%s is negative", errs.Quote(v.Text))
	case err == nil && target.CanInt() && !target.OverflowInt(n):
		target.SetInt(n)
	case err == nil && target.CanUint() && !target.OverflowUint(uint64(n)):
		target.SetUint(uint64(n))
	default:
		return fmt.Errorf("%s is out of range", errs.Quote(v.Text))
	}
	return nil
}
