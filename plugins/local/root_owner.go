//go:build linux

package local

import (
	"cmp"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A rootOwner is what the parameters mode, uid and gid give the root of a new directory. Each is -1 unless it is given.
type rootOwner struct{ mode, uid, gid int }

var rootParameters = []string{"mode", "uid", "gid"}

func rootOwnerIn(parameters map[string]string) (_ rootOwner, failed error) {
	number := func(key string, base, bits int) int {
		text, given := parameters[key]
		if !given {
			return -1
		}
		value, err := strconv.ParseUint(text, base, bits)
		if err != nil {
			failed = cmp.Or(failed, invalid(`parameter %s is %q: mode is octal, as in "0750", and uid and gid are numbers`, key, text))
		}
		if Kind(parameters[kindParameter]) != KindDirectory {
			failed = cmp.Or(failed, invalid("parameter %s needs %s = %q", key, kindParameter, KindDirectory))
		}
		return int(value)
	}
	owner := rootOwner{number("mode", 8, 12), number("uid", 10, 31), number("gid", 10, 31)}
	return owner, failed
}

func (o rootOwner) give(dir string) error {
	if o == (rootOwner{-1, -1, -1}) {
		return nil
	}
	err := os.Chown(dir, o.uid, o.gid)
	if err == nil && o.mode >= 0 {
		err = os.NewSyscallError("chmod", unix.Chmod(dir, uint32(o.mode)))
	}
	return cmp.Or(err, syncPath(dir))
}
