package convert

import "reflect"

// withDefaults returns a stored block that holds the defaults of an API block.
func withDefaults[Given, Stored any]() *Stored {
	stored := new(Stored)
	setDefaults(reflect.TypeFor[Given](), reflect.ValueOf(stored).Elem())
	return stored
}

func setDefaults(given reflect.Type, stored reflect.Value) {
	for _, k := range keysOf(given, stored.Type()) {
		if k.stored == nil {
			continue
		}
		if target := stored.FieldByIndex(k.stored); k.block != nil && target.Kind() == reflect.Struct {
			setDefaults(k.block, target)
		} else if k.fallback.IsValid() {
			assign(target, k.fallback)
		}
	}
}

// read puts the keys that an API block gives over those of a stored block, and
// reports the unsupported ones. Both are pointers, and given may be nil.
func (b block) read(given, stored any) {
	b.readKeys(orZero(reflect.ValueOf(given)), reflect.ValueOf(stored).Elem())
}

// readKeys takes a stored value that is not valid for a block that is not kept.
func (b block) readKeys(given, stored reflect.Value) {
	var storedType reflect.Type
	if stored.IsValid() {
		storedType = stored.Type()
	}
	for _, k := range keysOf(given.Type(), storedType) {
		value, ok := k.valueIn(given)
		if !ok || k.custom || k.output {
			continue
		}
		if k.isUnsupported(value) {
			if k.refused {
				b.refuse(k, value)
				continue
			}
			b.ignore(k, value)
		}
		var target reflect.Value
		if k.stored != nil {
			target = stored.FieldByIndex(k.stored)
		}
		switch {
		case k.block != nil && value.Kind() == reflect.Slice:
			b.readList(k, value, target)
		case k.block != nil:
			b.in(k.name).readKeys(value, editable(k.block, target))
		case target.IsValid():
			assign(target, value)
		}
	}
}

func (b block) readList(k key, given, stored reflect.Value) {
	if stored.IsValid() {
		stored.Set(reflect.MakeSlice(stored.Type(), given.Len(), given.Len()))
	}
	for i := range given.Len() {
		var target reflect.Value
		if stored.IsValid() {
			target = allocate(stored.Index(i))
			setDefaults(k.block, target)
		}
		item := orZero(given.Index(i))
		b.inItem(k, i, item).readKeys(item, target)
	}
}

// editable returns the struct of a stored block. Behind a pointer that is a new one, as the old may be inherited.
func editable(given reflect.Type, stored reflect.Value) reflect.Value {
	if stored.Kind() != reflect.Pointer {
		return stored
	}
	inherited := stored.Elem()
	fresh := allocate(stored)
	if inherited.IsValid() {
		fresh.Set(inherited)
	} else {
		setDefaults(given, fresh)
	}
	return fresh
}

// show returns the API block for a pointer to a stored one.
func show[Shown any](stored any) *Shown {
	shown := new(Shown)
	showKeys(reflect.ValueOf(stored).Elem(), reflect.ValueOf(shown).Elem())
	return shown
}

// showKeys reports whether any of the stored values is set.
func showKeys(stored, shown reflect.Value) (anySet bool) {
	for _, k := range keysOf(shown.Type(), stored.Type()) {
		target := shown.Field(k.index)
		switch {
		case k.stored != nil:
			set := showKey(k, stored.FieldByIndex(k.stored), target)
			if k.omitEmpty && !set {
				target.SetZero()
			}
			anySet = anySet || set
		case k.fallback.IsValid():
			assign(target, k.fallback)
		case k.output:
			allocate(target)
		}
	}
	return anySet
}

func showKey(k key, stored, shown reflect.Value) (set bool) {
	value := reflect.Indirect(stored)
	switch {
	case !value.IsValid():
		return false
	case k.block == nil:
		assign(shown, value)
		return !stored.IsZero() && !isEmptyCollection(value)
	case value.Kind() != reflect.Slice:
		return showKeys(value, allocate(shown)) || stored.Kind() == reflect.Pointer
	}
	shown.Grow(value.Len())
	shown.SetLen(value.Len())
	for i := range value.Len() {
		showKeys(orZero(value.Index(i)), allocate(shown.Index(i)))
	}
	return value.Len() > 0
}

// assign sets a field, or what it points to, to a value of the same kind. Integers may differ in size.
func assign(target, value reflect.Value) {
	target = allocate(target)
	if target.Kind() != value.Kind() && (!target.CanInt() || !value.CanInt()) {
		panic("cannot convert " + value.Type().String() + " to " + target.Type().String())
	}
	target.Set(value.Convert(target.Type()))
}

// allocate points v at a new value and returns that. It returns any other v as it is.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}

// orZero follows a pointer. It takes nil, which JSON may put anywhere, for an empty block.
func orZero(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return reflect.Zero(v.Type().Elem())
	}
	return reflect.Indirect(v)
}
