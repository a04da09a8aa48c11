// Package owner turns the names of users and groups into this node's numbers.
package owner

import (
	"os/user"
	"strconv"
)

// Unchanged is the number that tells chown to leave an owner or a group alone.
const Unchanged = -1

// Lookup takes names or numbers. An empty one gives Unchanged.
func Lookup(userName, groupName string) (uid, gid int, err error) {
	uid, err = number(userName, func() (string, error) {
		found, err := user.Lookup(userName)
		if err != nil {
			return "", err
		}
		return found.Uid, nil
	})
	if err != nil {
		return Unchanged, Unchanged, err
	}
	gid, err = number(groupName, func() (string, error) {
		found, err := user.LookupGroup(groupName)
		if err != nil {
			return "", err
		}
		return found.Gid, nil
	})
	return uid, gid, err
}

func number(name string, lookup func() (string, error)) (int, error) {
	if name == "" {
		return Unchanged, nil
	}
	if id, err := strconv.Atoi(name); err == nil {
		return id, nil
	}
	id, err := lookup()
	if err != nil {
		return Unchanged, err
	}
	return strconv.Atoi(id)
}
