package driverconfig

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

// FuzzConfig checks that any config is refused as invalid, or has what a driver relies on.
func FuzzConfig(f *testing.F) {
	f.Add(`{"command": "a", "args": ["b", 1, true], "work_dir": "/c"}`)
	f.Add(`{"image": "a", "volumes": ["b:/c:ro,z"], "ulimit": [{"nofile": "1:2"}], "privileged": "true", "dns_servers": ["::1"],
		"mount": [{"type": "tmpfs", "target": "/t", "tmpfs_options": [{"size": 1}]}], "devices": {"host_path": "/d"}, "labels": null}`)
	f.Fuzz(func(t *testing.T, config string) {
		if process, err := DecodeProcess([]byte(config)); err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err), must.Sprint(err))
		} else {
			must.NotEq(t, "", process.Command)
		}
		docker, err := DecodeContainer(DriverDocker, []byte(config))
		if err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err), must.Sprint(err))
			return
		}
		must.NotEq(t, "", docker.Image)
		for _, volume := range docker.Volumes {
			_, ok := ParseDockerVolume(volume)
			must.True(t, ok || unresolved(volume))
		}
	})
}
