package api

import (
	"cmp"
	"fmt"
	"strings"
)

// Name is the ID, with its namespace unless that is the default.
func (v NodeDiskVolume) Name() string {
	if v.Namespace == "default" {
		return v.ID
	}
	return v.Namespace + "/" + v.ID
}

// VolumeNames lists for people the volumes of which the disk has the only copy. It is empty if there are none, or the disk is nil.
func (d *NodeDisk) VolumeNames() string {
	if d == nil {
		return ""
	}
	var names []string
	for _, v := range d.Volumes {
		if !v.Spare {
			names = append(names, v.Name())
		}
	}
	if d.OtherVolumes > 0 {
		names = append(names, fmt.Sprintf("%d in other namespaces", d.OtherVolumes))
	}
	return strings.Join(names, ", ")
}

// Loss says what a purge of the disk's node means for its data. It is empty if there is none, or the disk is nil.
func (d *NodeDisk) Loss() string {
	names := d.VolumeNames()
	if d == nil || names == "" && d.Snapshots == 0 {
		return ""
	}
	held := fmt.Sprintf("The node's disk has the only copy of these volumes: %s. Snapshots on it: %d.", cmp.Or(names, "none"), d.Snapshots)
	if d.Heir != "" {
		return fmt.Sprintf("%s Node %s offers the same folder, and takes them over: if that is a copy, it lacks what was written since.", held, d.Heir)
	}
	return held + " They are lost, unless a node joins with its folder."
}
