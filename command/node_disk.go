package command

import (
	"cmp"
	"strings"

	"github.com/pannier-io/pannier/api"
)

func (c *call) printNodeDisk(disk *api.NodeDisk) {
	if disk == nil {
		return
	}
	c.heading("Disk")
	c.fields(&table{
		{"Folder", disk.Folder},
		{"Room", formatSize(disk.RoomBytes)},
		{"Promised", cmp.Or(formatSize(disk.PromisedBytes), "0 B")},
		{"Snapshots", str(disk.Snapshots)},
	})
	volumes := newTable("ID", "Namespace", "Size", "Last Backup", "Note")
	for _, v := range disk.Volumes {
		note := v.DrainWaitsFor
		if v.Spare {
			note = "left behind by a move"
		}
		volumes.add(v.ID, v.Namespace, formatSize(v.SizeBytes), formatTime(v.LastBackup), note)
	}
	c.section("Volumes on the Disk", volumes)
}

// purgeLoss says what data is given up with the node, or returns "".
func purgeLoss(node *api.Node) string {
	loss := node.Disk.Loss()
	if len(node.StickyAllocs) > 0 {
		loss += " These will start on other nodes, without the data of their sticky host volumes: " + strings.Join(node.StickyAllocs, ", ") + "."
	}
	return strings.TrimSpace(loss)
}
