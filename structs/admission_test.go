package structs

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestWhatClashes(t *testing.T) {
	ext4 := MountOptions{FSType: "ext4"}
	for _, c := range []struct {
		a, b Claim
		want string
	}{
		{Claim{SELinuxLabel: "z"}, Claim{SELinuxLabel: "z"}, ""},
		{Claim{SELinuxLabel: "z"}, Claim{SELinuxLabel: "Z"}, "SELinux labels"},
		{Claim{SELinuxLabel: "Z"}, Claim{SELinuxLabel: "Z"}, "private SELinux labels (Z)"},
		{Claim{MountOptions: ext4}, Claim{}, ""},
		{Claim{MountOptions: MountOptions{FSType: "xfs"}}, Claim{}, "mount options"},
	} {
		must.Eq(t, c.want, c.a.Clash(&c.b, ext4))
	}
}
