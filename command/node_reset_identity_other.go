//go:build !linux

package command

import "errors"

func resetIdentity(string) (identityReset, error) {
	return identityReset{}, errors.New("a client runs only on Linux; run this on the machine that was cloned")
}
