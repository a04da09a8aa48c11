package structs

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// KeyID names a key that seals secrets, without giving it away.
type KeyID string

// In the state, each value of a Secrets or a MountFlags is sealed: a mark, its key's ID, and
// what only that key opens. One key seals equal values alike, so they can be compared as they are.
const (
	// sealedMark is not UTF-8, so no value that a plugin could be sent begins with it.
	sealedMark = "\xff\x01"
	// tuningMark takes its place on a mount flag that is taken for no credential. The state has to know that with no key.
	tuningMark = "\xff\x02"
	// KeyIDLength is the length of every KeyID.
	KeyIDLength = 16
	// sealedGrowth is what the cipher adds to a value.
	sealedGrowth = 40
)

// SealedValue returns what is stored for a value that the key has encrypted.
func SealedValue(key KeyID, encrypted []byte) string {
	return sealedMark + string(key) + string(encrypted)
}

// ParseSealed undoes SealedValue. The key is empty for a value in the clear.
func ParseSealed(value string) (key KeyID, encrypted string) {
	marked := strings.HasPrefix(value, sealedMark) || strings.HasPrefix(value, tuningMark)
	if !marked || len(value) < len(sealedMark)+KeyIDLength+sealedGrowth {
		return "", ""
	}
	rest := value[len(sealedMark):]
	return KeyID(rest[:KeyIDLength]), rest[KeyIDLength:]
}

// IsSealed reports whether the value has the form of a SealedValue.
func IsSealed(value string) bool {
	key, _ := ParseSealed(value)
	return key != ""
}

// replaceFlag passes over what is no secret: the flags that concern only the node, and the word that asks to keep the stored ones.
func replaceFlag(flag string, replace func(string) string) string {
	old := MountFlags{flag}
	if flag == Redacted || old.areLocal() {
		return flag
	}
	if flag = replace(flag); IsSealed(flag) && !old.mayHoldCredentials() {
		return tuningMark + flag[len(sealedMark):]
	}
	return flag
}

// clearLength returns the length that a plugin sees of a value, sealed or not.
func clearLength(value string) int {
	if key, encrypted := ParseSealed(value); key != "" {
		return len(encrypted) - sealedGrowth
	}
	return len(value)
}

// SecretValues returns the values of each Secrets and MountFlags in or below root.
func SecretValues[T any](root T) (values []string) {
	ReplaceSecrets(root, func(value string) string {
		values = append(values, value)
		return value
	})
	return values
}

// ReplaceSecrets returns root with each of its SecretValues replaced. It copies only what
// leads to a changed one, and so returns root itself if none changes. Fields that are not stored are passed over.
func ReplaceSecrets[T any](root T, replace func(string) string) T {
	if next, changed := replaceIn(reflect.ValueOf(root), replace); changed {
		return next.Interface().(T)
	}
	return root
}

func replaceIn(v reflect.Value, replace func(string) string) (next reflect.Value, changed bool) {
	if !v.IsValid() || !mayHoldSecrets(v.Type()) || v.Kind() != reflect.Struct && v.IsZero() {
		return v, false
	}
	switch v.Type() {
	case secretsType:
		old := v.Interface().(Secrets)
		secrets := maps.Clone(old)
		for name, value := range old {
			secrets[name] = replace(value)
		}
		return reflect.ValueOf(secrets), !maps.Equal(old, secrets)
	case flagsType:
		old := v.Interface().(MountFlags)
		flags := slices.Clone(old)
		for i, flag := range old {
			flags[i] = replaceFlag(flag, replace)
		}
		return reflect.ValueOf(flags), !slices.Equal(old, flags)
	}
	next = v
	// set replaces one part, in a copy that the first change makes.
	set := func(part reflect.Value, put func(to reflect.Value)) {
		if to, differs := replaceIn(part, replace); differs {
			if !changed {
				next, changed = shallowCopy(v), true
			}
			put(to)
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		set(v.Elem(), func(to reflect.Value) { next.Elem().Set(to) })
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			set(v.Index(i), func(to reflect.Value) { next.Index(i).Set(to) })
		}
	case reflect.Map:
		for key, element := range v.Seq2() {
			set(element, func(to reflect.Value) { next.SetMapIndex(key, to) })
		}
	case reflect.Struct:
		for _, i := range secretFields(v.Type()) {
			set(v.Field(i), func(to reflect.Value) { next.Field(i).Set(to) })
		}
	}
	return next, changed
}

func shallowCopy(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Pointer:
		return reflect.New(v.Type().Elem())
	case reflect.Slice:
		return reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
	case reflect.Map:
		clone := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, element := range v.Seq2() {
			clone.SetMapIndex(key, element)
		}
		return clone
	}
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	return clone
}

var (
	secretsType, flagsType = reflect.TypeFor[Secrets](), reflect.TypeFor[MountFlags]()
	// secretHolders holds the result of mayHoldSecrets for each type, and holdingFields that of secretFields.
	secretHolders, holdingFields sync.Map
)

// MayHoldSecrets reports whether a T can have any SecretValues.
func MayHoldSecrets[T any]() bool { return mayHoldSecrets(reflect.TypeFor[T]()) }

// mayHoldSecrets relies on no stored type holding itself.
func mayHoldSecrets(typ reflect.Type) (may bool) {
	if known, ok := secretHolders.Load(typ); ok {
		return known.(bool)
	}
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		may = typ == secretsType || typ == flagsType || mayHoldSecrets(typ.Elem())
	case reflect.Struct:
		may = len(secretFields(typ)) > 0
	}
	secretHolders.Store(typ, may)
	return may
}

// secretFields returns the indexes of a struct's fields that may hold secrets.
func secretFields(typ reflect.Type) (indexes []int) {
	if known, ok := holdingFields.Load(typ); ok {
		return known.([]int)
	}
	for field := range typ.Fields() {
		if isStored(field) && mayHoldSecrets(field.Type) {
			indexes = append(indexes, field.Index[0])
		}
	}
	holdingFields.Store(typ, indexes)
	return indexes
}

func isStored(field reflect.StructField) bool {
	return field.IsExported() && field.Tag.Get("codec") != "-"
}

// SecretHolder is the kind of record that a secret was given for.
type SecretHolder string

// The records that secrets are given for.
const (
	HolderClass    SecretHolder = "class"
	HolderVolume   SecretHolder = "volume"
	HolderDeletion SecretHolder = "deletion"
	HolderSnapshot SecretHolder = "snapshot"
	HolderJob      SecretHolder = "job"
	HolderVariable SecretHolder = "variable"
	// HolderRepository is a repository of backups.
	HolderRepository SecretHolder = "repository"
	// HolderStateRepository is the repository of the cluster's own state.
	HolderStateRepository SecretHolder = "state-repository"
)

// LostSecrets are those of one record that are sealed with keys that the servers lack.
type LostSecrets struct {
	Holder SecretHolder
	// Namespace is empty for a class. A deletion has its volume's ID.
	Namespace, ID string
	// Names are those of the secrets, in order.
	Names      []string
	MountFlags bool
	Keys       []KeyID
}

// String says what is lost, and which keys would open it.
func (l *LostSecrets) String() string {
	var parts, keys []string
	for _, name := range l.Names {
		parts = append(parts, "secret "+strconv.Quote(name))
	}
	if l.MountFlags {
		parts = append(parts, "the mount flags")
	}
	for _, key := range l.Keys {
		keys = append(keys, "key "+string(key))
	}
	return strings.Join(parts, " and ") + ", sealed with " + strings.Join(keys, " and ") + ", which the servers lack"
}
