//go:build !linux

package command

import (
	"errors"

	"github.com/pannier-io/pannier/internal/wire"
)

func resetIdentity(string) (identityReset, error) {
	return identityReset{}, errors.New("a client runs only on Linux; run this on the machine that was cloned")
}

func ensureIdentity(string) (wire.Identity, error) {
	return wire.Identity{}, errors.New("a client runs only on Linux; run this on the machine that is to join")
}
