package command

import (
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

// cleanUpWait is how long a command waits for the disks of a restore or a move that has ended to be deleted.
const cleanUpWait = 15 * time.Second

func describeNewDisk(v *api.RestoredVolume) string {
	text, from := "a new disk", "plugin "+v.PluginID
	if v.CapacityBytes > 0 {
		text += " of " + formatSize(v.CapacityBytes)
	}
	if v.Class != "" {
		from = "class " + v.Class
	}
	if text += " from " + from; len(v.Parameters) > 0 {
		text += " (" + formatPairs(v.Parameters) + ")"
	}
	if len(v.Jobs) > 0 {
		text += ", and restarts job " + strings.Join(v.Jobs, ", ")
	}
	return text
}

func keptFor(keep time.Duration) string {
	if keep == 0 {
		return "until you delete them"
	}
	return "for " + formatSpan(keep)
}

func oldDisk(v *api.RestoredVolume, keep time.Duration) string {
	return fmt.Sprintf("Its old disk is volume %q, which is kept %s", v.OldVolumeID, strings.Replace(keptFor(keep), "them", "it", 1))
}

// leftovers returns the new disks that are still volumes of their own.
func leftovers(volumes []*api.RestoredVolume) (ids []string) {
	for _, v := range volumes {
		if v.NewVolumeID != "" {
			ids = append(ids, v.NewVolumeID)
		}
	}
	return ids
}

func warnOfLeftovers(c *call, volumes []*api.RestoredVolume) {
	for _, id := range leftovers(volumes) {
		c.warn(fmt.Sprintf("Volume %q is yet to be deleted. See why: %s", id, c.suggest("volume explain", id)))
	}
}
