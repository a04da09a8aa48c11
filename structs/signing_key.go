package structs

import "time"

// SigningKeyItem names the one secret of a SigningKey.
const SigningKeyItem = "key"

// SigningKey signs the identities of tasks, or once did.
type SigningKey struct {
	ID string
	// Public is in PKIX form, and Private in PKCS #8. Only the active key has a Private.
	Public  []byte
	Private Secrets

	CreatedAt time.Time
	// RetireIndex is the entry that made its successor, or zero.
	RetireIndex uint64
}
