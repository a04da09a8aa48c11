package volumewatcher

import (
	"strings"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// The watcher never opens a secret, so the world's keys only wrap values in their own names.
var worldKeys = []structs.KeyID{"1111111111111111", "2222222222222222"}

var cipherGrowth = strings.Repeat("#", 40)

func opened(value string) string {
	if key, encrypted := structs.ParseSealed(value); key != "" {
		return strings.TrimPrefix(encrypted, cipherGrowth)
	}
	return value
}

// useKey makes all keys usable, and seals every secret with one. There may be no leader, or too old a format.
func (w *world) useKey(key structs.KeyID) {
	if w.store.Snapshot().Format() < state.SealingFormat || w.commit(&state.UseKeys{Usable: worldKeys, Active: key}) != nil {
		return
	}
	values := map[string]string{}
	for _, value := range w.store.Snapshot().SecretValues() {
		values[state.ValueSum(value)] = structs.SealedValue(key, []byte(cipherGrowth+opened(value)))
	}
	_ = w.commit(&state.Reseal{Values: values, Last: true})
}

func (w *world) loseKeys() {
	if w.store.Snapshot().Format() >= state.SealingFormat {
		_ = w.commit(&state.UseKeys{})
	}
}

// changeKeys takes the keys through their life in the course of a history.
func (w *world) changeKeys(turn int) {
	switch turn {
	case 3, 14:
		w.useKey(worldKeys[turn%2])
	case 9, 20:
		w.loseKeys()
	}
}
