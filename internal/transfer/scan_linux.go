package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/xattr"
)

// identity tells a file from any other in its volume, even from one that had its number before.
type identity struct {
	// device is zero for that of the volume's root, which a snapshot does not share.
	device, inode uint64
	born          unix.StatxTimestamp
}

// A stamp is what a scan saw of one name.
type stamp struct {
	identity
	changed, modified unix.StatxTimestamp
	size              int64
	links             uint32
	mode              uint16
	// settled is true if any later write is sure to move the time of change.
	settled bool
	sparse  bool
}

func (s stamp) isFile() bool   { return s.mode&unix.S_IFMT == unix.S_IFREG }
func (s stamp) isFolder() bool { return s.mode&unix.S_IFMT == unix.S_IFDIR }

func (s stamp) sameAs(other stamp) bool {
	return s.identity == other.identity && s.changed == other.changed && s.size == other.size
}

func timeOf(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }

// A tree is a volume's files, or a snapshot of them.
type tree struct {
	root   string
	device uint64
	// notesWrites is true on a local file system that is known to move the time of change for each write, through a mapping too.
	notesWrites bool
}

func openTree(root string) (tree, error) {
	var stat unix.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(unix.Stat(root, &stat), unix.Statfs(root, &fs)); err != nil {
		return tree{}, fmt.Errorf("look at %s: %w", root, err)
	}
	return tree{root, stat.Dev, slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}, uint32(fs.Type))}, nil
}

func (t tree) stat(name string) (s stamp, stat unix.Statx_t, _ error) {
	file := filepath.Join(t.root, name)
	if err := unix.Statx(unix.AT_FDCWD, file, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat); err != nil {
		return s, stat, &fs.PathError{Op: "stat", Path: file, Err: err}
	}
	s = stamp{identity: identity{inode: stat.Ino, born: stat.Btime}, changed: stat.Ctime, modified: stat.Mtime, size: int64(stat.Size), links: stat.Nlink, mode: stat.Mode}
	s.sparse = s.isFile() && stat.Size > stat.Blocks*512+leastBlock
	if device := unix.Mkdev(stat.Dev_major, stat.Dev_minor); device != t.device {
		s.device = device
	}
	return s, stat, nil
}

// walk visits each name in order. It passes over those that vanish meanwhile.
func (t tree) walk(ctx context.Context, visit func(name string, s stamp, stat *unix.Statx_t) error) error {
	return filepath.WalkDir(t.root, func(file string, _ fs.DirEntry, err error) error {
		name, _ := filepath.Rel(t.root, file) // it is below the root
		if err == nil {
			s, stat, statErr := t.stat(name)
			if err = statErr; err == nil {
				err = visit(name, s, &stat)
			}
		}
		if name != "." {
			err = unlessVanished(err)
		}
		return errors.Join(err, ctx.Err())
	})
}

func unlessVanished(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

// A listing has the stamp of each name in a tree.
type listing map[string]stamp

// longestWrite is longer than any one call to write takes.
const longestWrite = time.Minute

// scan takes a file for settled if no write that has moved its time of change can still be under way. The
// sync that has to follow makes the next store through a mapping count as a change. longestDirect is as in Sender.
func (t tree) scan(ctx context.Context, longestDirect time.Duration) (listing, error) {
	found, began := listing{}, time.Now()
	return found, t.walk(ctx, func(name string, s stamp, _ *unix.Statx_t) error {
		age := began.Sub(timeOf(s.changed))
		s.settled = s.isFile() && t.notesWrites && (age > longestWrite || age > longestDirect && awaitWrites(filepath.Join(t.root, name)))
		found[name] = s
		return nil
	})
}

// awaitWrites waits for a buffered write to the file. That holds a lock which ext4 and btrfs take to seek for data, and XFS to read.
func awaitWrites(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	_, seekErr := file.Seek(0, unix.SEEK_DATA)
	_, readErr := file.ReadAt(make([]byte, 1), 0)
	return (seekErr == nil || errors.Is(seekErr, unix.ENXIO)) && (readErr == nil || errors.Is(readErr, io.EOF))
}

// below reports whether one of the folders above the name is in the set.
func below(name string, folders map[string]bool) bool {
	for len(folders) > 0 && name != "." && name != "" {
		if name = path.Dir(name); folders[name] {
			return true
		}
	}
	return false
}

// forgetRenamed drops what is in folders that may have been renamed since the scan. If one
// has its name back, rsync may have copied another's files there, and nothing else would show it.
func (t tree) forgetRenamed(found listing) {
	changed, suspect := map[string]bool{}, map[string]bool{}
	for name, was := range found {
		if was.isFolder() {
			now, _, err := t.stat(name)
			changed[name] = err != nil || !now.sameAs(was)
		}
	}
	for name := range changed {
		if name != "." && changed[name] && changed[path.Dir(name)] {
			suspect[name] = true
		}
	}
	for name := range found {
		if below(name, suspect) {
			delete(found, name)
		}
	}
}

// ownAttributes start the names of those that only say how a file system keeps a file, and that another would refuse.
var ownAttributes = []string{"btrfs.", "trusted.SGI_ACL_", "system."}

func isCopied(attribute string) bool {
	return strings.HasPrefix(attribute, "system.posix_acl_") || !slices.ContainsFunc(ownAttributes, func(own string) bool { return strings.HasPrefix(attribute, own) })
}

// digest sums up all of the tree but its files' contents. seen, which may be nil, is told of each name.
func (t tree) digest(ctx context.Context, seen func(string, stamp)) (string, error) {
	sum, firstNames := sha256.New(), map[identity]string{}
	var attributes xattr.Reader
	err := t.walk(ctx, func(name string, s stamp, stat *unix.Statx_t) error {
		if seen != nil {
			seen(name, s)
		}
		fmt.Fprintf(sum, "\n%q %o %d %d %d %d:%d", name, s.mode, stat.Uid, stat.Gid, s.modified.Sec, stat.Rdev_major, stat.Rdev_minor)
		if s.isFile() {
			if fmt.Fprintf(sum, " %d %q", s.size, firstNames[s.identity]); s.links > 1 && firstNames[s.identity] == "" {
				firstNames[s.identity] = name
			}
		}
		return describe(sum, filepath.Join(t.root, name), s, &attributes)
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

func describe(to io.Writer, file string, s stamp, attributes *xattr.Reader) error {
	if s.mode&unix.S_IFMT == unix.S_IFLNK {
		target, err := os.Readlink(file)
		fmt.Fprintf(to, " %q", target)
		return err
	}
	return attributes.Each(file, func(name string, value []byte) {
		if isCopied(name) {
			fmt.Fprintf(to, " %q=%q", name, value)
		}
	})
}
