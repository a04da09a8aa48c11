// Package notes keeps what a hook has to pass on to the next agent, and that no disk may hold, such as a task's tokens.
//
// A note is a file in the task's secrets folder, so it lasts as long as the task can. The task can delete it, but cannot read or forge it.
package notes

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/structs"
)

const maxSize = 8 << 20

// Key seals one node's notes.
type Key struct{ aead cipher.AEAD }

// NewKey takes a secret that only the node has.
func NewKey(secret string) Key {
	sum := sha256.Sum256([]byte("notes\x00" + secret))
	block, _ := aes.NewCipher(sum[:]) // the length is valid
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return Key{aead}
}

// Note is one hook's, for one task. Tasks outlive upgrades, so a T may gain fields but never change.
type Note[T any] struct {
	key        Key
	dir        allocdir.Dir
	alloc      structs.AllocID
	task, name string
}

// Of returns the task's note of that name.
func Of[T any](key Key, alloc hook.Alloc, task, name string) Note[T] {
	return Note[T]{key, alloc.Dir(), alloc.Current().ID, task, name}
}

func (n Note[T]) path() string  { return "secrets/.pannier-" + n.name }
func (n Note[T]) label() []byte { return []byte(string(n.alloc) + "/" + n.task + "/" + n.name) }

// Save replaces the note.
func (n Note[T]) Save(value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file := allocdir.Readable(n.path(), string(n.key.aead.Seal(nil, nil, text, n.label())))
	file.Mode = 0o600
	return n.dir.Write(n.task, file)
}

// Load returns the zero value if there is no sound note.
func (n Note[T]) Load() (value T) {
	sealed, _ := n.dir.Read(n.task, n.path(), maxSize)
	if text, err := n.key.aead.Open(nil, nil, []byte(sealed), n.label()); err == nil {
		_ = json.Unmarshal(text, &value) // Save wrote it
	}
	return value
}
