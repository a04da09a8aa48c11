//go:build linux

package local

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

var (
	validID    = regexp.MustCompile(`^[a-z0-9-]{0,32}-[0-9a-f]{16}$`)
	notIDChars = regexp.MustCompile(`[^a-z0-9]+`)
)

// idFor derives an ID from a name alone.
func idFor(name string) string {
	slug := strings.Trim(notIDChars.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if slug == "" {
		slug = "x"
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.32s-%x", slug, sum[:8])
}

// idPrefix starts every ID of a name, whichever folder or release made it.
func idPrefix(name string) string {
	id := idFor(name)
	return id[:len(id)-8]
}

// idIn differs from folder to folder, so that no call about a volume or snapshot
// can reach its namesake in another.
func idIn(folder folderID, name string) string {
	sum := sha256.Sum256([]byte(string(folder) + "/" + name))
	if folder.isOwnDisk() {
		return fmt.Sprintf("%s-%.15s-%x", folder, idFor(name), sum[:8])
	}
	return fmt.Sprintf("%s%x", idPrefix(name), sum[:4])
}

type named interface{ name() string }

// lockName locks the ID of the thing with that name, or else the ID to give it.
func lockName[T named](ctx context.Context, s catalog[T], folder folderID, name string) (id string, unlock func(), err error) {
	for {
		if id, err = findName(s, folder, name); err != nil {
			return "", nil, err
		}
		if unlock, err = s.lock(ctx, id); err != nil {
			return "", nil, err
		}
		if _, err := s.get(id); id == idIn(folder, name) || !isNotFound(err) {
			return id, unlock, nil
		}
		unlock() // it was deleted meanwhile
	}
}

func findName[T named](s catalog[T], folder folderID, name string) (string, error) {
	own, prefix := idIn(folder, name), idPrefix(name)
	if _, err := s.get(own); !isNotFound(err) {
		return own, err
	}
	ids, err := s.ids()
	for _, id := range ids {
		if !strings.HasPrefix(id, prefix) {
			continue
		}
		if thing, err := s.get(id); err != nil && !isNotFound(err) {
			return "", err
		} else if err == nil && (*thing).name() == name {
			return id, nil
		}
	}
	return own, err
}
