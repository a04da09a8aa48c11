package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	nobody = 65534
	// systemGroups is how many group IDs a distribution keeps for its own files and its packages'.
	systemGroups = 1000
)

// Each probe makes a call that is bound to fail, and learns from how.
var (
	canSupervise = sync.OnceValue(func() error {
		if _, err := unix.Openat2(-1, "", &unix.OpenHow{}); errors.Is(err, unix.ENOSYS) {
			return errs.Errorf(errs.Unavailable, "raw_exec needs Linux 5.6 or later")
		}
		return nil
	})

	canIsolate = sync.OnceValue(func() error {
		err := unix.MountSetattr(-1, "", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		switch {
		case errors.Is(err, unix.ENOSYS):
			return errs.Errorf(errs.Unavailable, "exec needs Linux 5.12 or later")
		case errors.Is(err, unix.EPERM):
			return errs.Errorf(errs.Unavailable, "exec needs to mount: run the agent as root, or under `unshare -rm`")
		}
		return nil
	})
)

// canChangeUser is false in a user namespace that maps a single ID.
var canChangeUser = sync.OnceValue(func() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	fields := strings.Fields(string(mapping))
	return err != nil || len(fields) != 3 || fields[2] != "1"
})

// canSetGroups sets the groups that the agent has.
var canSetGroups = sync.OnceValue(func() bool {
	groups, err := unix.Getgroups()
	return err == nil && unix.Setgroups(groups) == nil
})

var _ drivers.HostUsers = (*driver)(nil)

func (d *driver) LoginVariables(text string) map[string]string {
	own := strconv.Itoa(os.Geteuid())
	name, _, _ := strings.Cut(text, ":")
	if d.isolated {
		name = cmp.Or(name, strconv.Itoa(nobody))
	}
	account, err := findAccount(cmp.Or(name, own))
	// The host's files may not know the agent's user, and to them a user namespace's root is another.
	if err != nil || !d.isolated && account.Uid == own && (account.Username == "" || !canChangeUser()) {
		return nil
	}
	login := cmp.Or(account.Username, account.Uid)
	return map[string]string{"HOME": cmp.Or(account.HomeDir, "/"), "USER": login, "LOGNAME": login}
}

func execUser(name string) (*syscall.Credential, error) {
	credential := &syscall.Credential{Uid: nobody, Gid: nobody}
	if name != "" {
		var err error
		if credential, err = lookUpUser(name); err != nil {
			return nil, err
		}
	}
	if credential.Uid == 0 {
		return nil, errs.Errorf(errs.Denied, "exec does not run tasks as root: name another user, or use raw_exec or docker")
	}
	if credential.Gid == 0 || isForeignSystemGroup(credential) {
		return nil, errs.Errorf(errs.Denied, "user %q: exec does not give a task group %d, which opens files of the host's: name another, as in USER:GROUP", name, credential.Gid)
	}
	if !canChangeUser() {
		return nil, nil
	}
	credential.Groups = slices.DeleteFunc(credential.Groups, func(gid uint32) bool { return gid == 0 })
	return credential, nil
}

// isForeignSystemGroup is true of a group such as shadow or docker, unless the host has made the user a member.
func isForeignSystemGroup(credential *syscall.Credential) bool {
	gid := strconv.Itoa(int(credential.Gid))
	if credential.Gid >= systemGroups {
		return false
	}
	if _, err := user.LookupGroupId(gid); err != nil {
		return false
	}
	account, err := user.LookupId(strconv.Itoa(int(credential.Uid)))
	if err != nil {
		return true
	}
	groups, _ := account.GroupIds() // then it is a member of none
	return !slices.Contains(groups, gid)
}

func rawExecUser(name string) (*syscall.Credential, error) {
	if os.Geteuid() == 0 && canChangeUser() && canSetGroups() {
		// Even root's task has root's groups, and not those that the agent was started with.
		return lookUpUser(cmp.Or(name, "0"))
	}
	if name == "" {
		return nil, nil
	}
	credential, err := lookUpUser(name)
	if err != nil || int(credential.Uid) == os.Geteuid() && int(credential.Gid) == os.Getegid() {
		return nil, err
	}
	if os.Geteuid() != 0 || !canChangeUser() {
		return nil, errs.Errorf(errs.Denied, "only an agent that runs as root can run a task as user %q", name)
	}
	return credential, nil
}

// lookUpUser reads USER or USER:GROUP, where each is a name or a number.
func lookUpUser(text string) (*syscall.Credential, error) {
	name, group, _ := strings.Cut(text, ":")
	account, err := findAccount(name)
	if err != nil {
		return nil, errs.Errorf(errs.Invalid, "user %q: %v", text, err)
	}
	ids := []string{account.Uid, account.Gid}
	if found, err := user.LookupGroup(group); group != "" && err == nil {
		ids[1] = found.Gid
	} else if group != "" {
		ids[1] = group
	} else if account.Username != "" {
		others, _ := account.GroupIds() // with no group file there are none
		ids = append(ids, others...)
	}
	numbers := make([]uint32, len(ids))
	for i, id := range ids {
		if numbers[i], err = parseID(id); err != nil {
			return nil, errs.Errorf(errs.Invalid, "user %q: %v", text, err)
		}
	}
	return &syscall.Credential{Uid: numbers[0], Gid: numbers[1], Groups: numbers[2:]}, nil
}

func findAccount(name string) (*user.User, error) {
	if _, err := parseID(name); err != nil {
		return user.Lookup(name)
	}
	if account, err := user.LookupId(name); err == nil {
		return account, nil
	}
	return &user.User{Uid: name, Gid: name}, nil
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	// To the kernel, the highest number means "leave it as it is".
	if err != nil || id == 1<<32-1 {
		return 0, fmt.Errorf("%q is not a known name or an ID", text)
	}
	return uint32(id), nil
}
