package command

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

func TestAVolumeWithRoomButNoInodeLeftSaysSo(t *testing.T) {
	usage := &api.VolumeUsage{UsedBytes: 1, TotalBytes: 100, UsedInodes: 4095, TotalInodes: 4096}
	health := api.VolumeHealth{Phase: "ready", Usage: usage}
	must.Eq(t, "in use", volumeState(health))

	usage.UsedInodes++
	must.Eq(t, "in use, out of inodes", volumeState(health))
	must.StrHasPrefix(t, "4096 of 4096 (100%); no file", inodeUsage(usage))

	*usage = api.VolumeUsage{UsedBytes: 1, TotalBytes: 100}
	must.Eq(t, "in use", volumeState(health))
}
