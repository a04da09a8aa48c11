//go:build !linux

package allocfs

import (
	"errors"
	"os"
)

func openBeneath(*os.File, string) (*os.File, error) { return nil, errors.ErrUnsupported }

func readLink(*os.File) (string, error) { return "", errors.ErrUnsupported }
