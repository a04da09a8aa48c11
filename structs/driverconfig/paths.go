package driverconfig

import (
	"cmp"
	"encoding/json"

	"github.com/pannier-io/pannier/structs/errs"
)

// Path is a value of a config block that names files or folders.
type Path struct {
	// Key is the way to it from the task.
	Key   errs.Path
	Value string
}

// Mount is something that a config block puts at a path in the task.
type Mount struct {
	Key    errs.Path
	Target string
	// Source is empty unless it is a bind.
	Source string
}

// Paths returns the paths and the mounts of a config block. It returns none for a block that is not valid.
func Paths(driver string, config json.RawMessage) (paths []Path, mounts []Mount) {
	if !RunsContainers(driver) {
		if p, err := DecodeProcess(config); err == nil {
			paths = []Path{{inConfig("command"), p.Command}, {inConfig("work_dir"), p.WorkDir}}
		}
		return paths, nil
	}
	d, err := DecodeContainer(driver, config)
	if err != nil {
		return nil, nil
	}
	paths = []Path{{inConfig("work_dir"), d.WorkDir}}
	for _, text := range d.Volumes {
		paths = append(paths, Path{inConfig("volumes"), text})
		if volume, ok := ParseDockerVolume(text); ok {
			mounts = append(mounts, Mount{inConfig("volumes"), volume.Target, volume.Source})
		}
	}
	for i, m := range d.AllMounts() {
		key := d.mountKey(i)
		paths = append(paths, Path{key.To("source"), m.Source}, Path{key.To("target"), m.Target},
			Path{key.To("volume_options", "driver_config", "options", "device"), m.VolumeOptions.DriverConfig.Options["device"]})
		if m.Type != "bind" {
			m.Source = ""
		}
		mounts = append(mounts, Mount{key.To("target"), m.Target, m.Source})
	}
	for i, device := range d.Devices {
		key := nthInConfig("devices", i)
		paths = append(paths, Path{key.To("host_path"), device.HostPath}, Path{key.To("container_path"), device.ContainerPath})
		mounts = append(mounts, Mount{Key: key.To("container_path"), Target: cmp.Or(device.ContainerPath, device.HostPath)})
	}
	return paths, mounts
}
