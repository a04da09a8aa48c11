package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

// tableOf reads lines of "DEVICE ROOT PATH", or with "TYPE SOURCE" after them.
func tableOf(t *testing.T, lines ...string) MountTable {
	var text string
	for i, line := range lines {
		f := strings.Fields(line + " ext4 /dev/disk")
		text += fmt.Sprintf("%d 1 %s %s %s rw - %s %s rw\n", i+2, f[0], f[1], f[2], f[3], f[4])
	}
	table, err := mountinfo.GetMountsFromReader(strings.NewReader(text), nil)
	must.NoError(t, err)
	return table
}

func TestForeignMountsAreOfTheVolumeAndOfNoClaim(t *testing.T) {
	db := structs.VolumeKey{Namespace: "default", ID: "db"}
	access := structs.Access{Capability: structs.Capability{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: structs.FileSystem}}
	claim := func(alloc structs.AllocID) claimPaths {
		return (&Manager{config: Config{Dir: "/agent"}}).pathsOf(NewRecord(&structs.Claim{Volume: db, Alloc: alloc, Plugin: "binder", Access: access}))
	}
	mine, other := claim("one"), claim("two")
	const share = " nfs4 filer:/export"
	for name, c := range map[string]struct {
		before, mounted, later []string
		want                   string
	}{
		"a bind":              {mounted: []string{"8:1 / " + mine.target}, later: []string{"8:1 /sub /mnt/staging/x"}, want: "/mnt/staging/x"},
		"a copy of the claim": {mounted: []string{"8:1 / " + mine.target}, later: []string{"8:1 / /copy" + mine.target}, want: "/copy" + mine.target},
		"the disk around a directory, and its neighbour": {
			mounted: []string{"8:1 /v/db " + mine.target}, later: []string{"8:1 /v /mnt/all", "8:1 /v/db2 /mnt/next", "8:2 /v/db /mnt/other"},
		},
		"another share of the server": {
			mounted: []string{"0:50 / " + mine.target + share + "/db"},
			later:   []string{"0:50 / /mnt/home" + share + "/home", "0:50 / /mnt/db" + share + "/db/sub"}, want: "/mnt/db",
		},
		"the machine's own mount": {
			before: []string{"0:50 / /mnt/own" + share}, mounted: []string{"0:50 / " + mine.target + share}, later: []string{"0:50 / /mnt/own" + share},
		},
		"a bind from before the signature": {
			before: []string{"8:1 / /mnt/own", "8:1 / " + mine.staging, "8:1 / /mnt/x"}, later: []string{"8:1 / /mnt/own", "8:1 / /mnt/x"}, want: "/mnt/x",
		},
		"what the plugin mounted elsewhere": {mounted: []string{"8:1 / /plugin", "8:1 / " + mine.target}, later: []string{"8:1 / /plugin"}, want: "/plugin"},
		"another agent's claim":             {mounted: []string{"8:1 / " + mine.target}, later: []string{"8:1 / /b" + other.target, "8:1 / /its/task"}},
		"something mounted inside":          {mounted: []string{"8:1 / " + mine.staging, "8:2 / " + mine.staging + "/in"}, later: []string{"8:2 / /mnt/in"}},
	} {
		s := newSignature(tableOf(t, c.before...), tableOf(t, append(c.before, c.mounted...)...), mine, nil, nil)
		var found []string
		for _, mount := range s.foreignMounts(tableOf(t, c.later...), mine) {
			found = append(found, mount.Mountpoint)
		}
		must.Eq(t, c.want, strings.Join(found, " "), must.Sprint(name))
	}
}

type bootedNow struct{ Kernel }

func (bootedNow) Boot() string { return "now" }

func TestASignatureOfAnEarlierBootHoldsNothingUp(t *testing.T) {
	s, table := &Signature{Boot: "now", Origins: []Origin{{Major: 8, Minor: 1, Root: "/"}}}, tableOf(t, "8:1 / /mnt")
	must.Error(t, s.refuseUnstage(bootedNow{}, table, claimPaths{}))
	s.Boot = "earlier"
	must.NoError(t, s.refuseUnstage(bootedNow{}, table, claimPaths{}))
	must.NoError(t, s.confirmGone(bootedNow{}, table, claimPaths{}))
}

func TestAReusedDeviceNumberIsNotTheVolume(t *testing.T) {
	volume := mountinfo.Info{Minor: 52, Root: "/", FSType: "fuse.s3fs", Source: "bucket"}
	secrets, other := volume, volume
	secrets.FSType, other.Source = "tmpfs", "another bucket"
	must.True(t, originOf(&volume).shownBy(&volume))
	must.False(t, originOf(&volume).shownBy(&secrets))
	must.False(t, originOf(&volume).shownBy(&other))
}
