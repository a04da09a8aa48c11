package docker

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestOnlyTheContainersOwnGroupIsItsFreezer(t *testing.T) {
	for list, want := range map[string][]string{
		"0::/system.slice/docker-abc.scope/init.scope\n": {"/sys/fs/cgroup/system.slice/docker-abc.scope"},
		"6:freezer:/docker/abc\n4:memory:/docker/abc\n":  {"/sys/fs/cgroup/freezer/docker/abc"},
		"0::/../docker-abc.scope\n":                      nil,
		"0::/system.slice/sshd.service\n":                nil,
	} {
		must.Eq(t, want, controllerGroups("freezer", list, "abc"))
	}
}
