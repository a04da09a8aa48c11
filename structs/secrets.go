package structs

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
)

// Redacted stands in for a secret wherever one would be shown.
const Redacted = "[REDACTED]"

// Secrets are credentials for a plugin. They print as Redacted, so a stray log
// line or JSON reply cannot leak them.
type Secrets map[string]string

func (Secrets) String() string               { return Redacted }
func (Secrets) GoString() string             { return Redacted }
func (Secrets) MarshalJSON() ([]byte, error) { return []byte(`"` + Redacted + `"`), nil }

// MountFlags may hold passwords, so they print as Secrets do.
type MountFlags []string

func (MountFlags) String() string               { return Redacted }
func (MountFlags) GoString() string             { return Redacted }
func (MountFlags) MarshalJSON() ([]byte, error) { return []byte(`"` + Redacted + `"`), nil }

// UnmarshalJSON reads what MarshalJSON wrote as no flags.
func (f *MountFlags) UnmarshalJSON(text []byte) error {
	if *f = nil; string(text) == `"`+Redacted+`"` {
		return nil
	}
	return json.Unmarshal(text, (*[]string)(f))
}

// Overlay returns base with the entries of top added. It changes neither, but
// may return either.
func Overlay[M ~map[string]string](base, top M) M {
	if len(top) == 0 {
		return base
	}
	if len(base) == 0 {
		return top
	}
	both := maps.Clone(base)
	maps.Copy(both, top)
	return both
}

// HashSecret returns what is stored in place of a token's or a node's secret.
// Those are random, so a plain hash is enough.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
