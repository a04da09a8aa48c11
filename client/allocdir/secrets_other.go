//go:build !linux

package allocdir

import "errors"

func mountSecrets(string, int64) error    { return errors.ErrUnsupported }
func unmountSecrets(string) error         { return errors.ErrUnsupported }
func secretsMounted(string) (bool, error) { return false, nil }
func isOwnFolder(string) bool             { return false }
