package workload

import (
	"path"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

// taskMount is anything that a job has mounted in a task.
type taskMount struct {
	// key is the way to it from the task.
	key    errs.Path
	what   string
	target string
	// source is set for a docker bind, which may be of the task's own folders.
	source string
}

// mountsIn returns the volumes, the plugin's folders and the mounts of the config block.
func (t *Task) mountsIn(configured []driverconfig.Mount) (mounts []taskMount) {
	add := func(key errs.Path, what, target, source string) {
		if target != "" {
			mounts = append(mounts, taskMount{key, what, rooted(tmpl.InTask(target)), source})
		}
	}
	if p := t.Plugin; p != nil {
		add(errs.Keys("csi_plugin", "mount_dir"), "csi_plugin's mount_dir", p.MountDir, "")
		if p.Type.Provides(structs.PluginNode) {
			add(errs.Keys("csi_plugin", "stage_publish_base_dir"), "csi_plugin's stage_publish_base_dir", p.StagePublishBaseDir, "")
		}
	}
	for _, m := range configured {
		add(m.Key, m.Key.String(), m.Target, m.Source)
	}
	for i, m := range t.Mounts {
		add(errs.Path{{Name: "volume_mount", Nth: i + 1}, {Name: "destination"}}, "the volume_mount of "+m.Volume, m.Destination, "")
	}
	return mounts
}

// checkNothingHidden compares paths as they are written, so one with ${…} is left to the node.
func (t *Task) checkNothingHidden(configured []driverconfig.Mount) error {
	if t.Driver == DriverRawExec {
		return nil
	}
	mounts, byTarget := t.mountsIn(configured), map[string]taskMount{}
	for _, mount := range mounts {
		if other, taken := byTarget[mount.target]; taken {
			return mount.key.Invalid("%s and %s are both at %.140q, so one would hide the other", other.what, mount.what, mount.target)
		}
		byTarget[mount.target] = mount
	}
	if t.Driver == DriverExec {
		for _, target := range []string{"/dev", "/proc", "/sys"} {
			byTarget[target] = taskMount{what: "the sandbox's own mount", target: target}
		}
	}
	for i, template := range t.Templates {
		file, err := tmpl.Destination(template.Destination)
		// The task gets the lines of an env template whatever becomes of its file.
		if err != nil || template.Env {
			continue
		}
		cover, hidden := mountOver("/"+file, byTarget)
		if hidden && !slices.ContainsFunc(mounts, func(m taskMount) bool { return m.mayShow(file, byTarget) }) {
			return errs.Under(errs.Key{Name: "template", Nth: i + 1}, "", errs.InvalidKey("destination",
				"template %.140q would be hidden by %s at %.140q; write it elsewhere, such as in local/", template.Destination, cover.what, cover.target))
		}
	}
	return nil
}

// mountOver returns the innermost mount at or above an absolute path.
func mountOver(p string, byTarget map[string]taskMount) (taskMount, bool) {
	for ; p != "/"; p = path.Dir(p) {
		if mount, found := byTarget[p]; found {
			return mount, true
		}
	}
	return taskMount{}, false
}

// mayShow reports whether the mount could be a bind through which the task sees one of its own files.
func (m taskMount) mayShow(file string, byTarget map[string]taskMount) bool {
	if tmpl.Unreplaced(m.source) != "" {
		return true
	}
	if m.source == "" || path.IsAbs(m.source) {
		return false
	}
	rest, inside := strings.CutPrefix("/"+file+"/", strings.TrimSuffix(rooted(m.source), "/")+"/")
	cover, _ := mountOver(path.Join(m.target, rest), byTarget)
	return inside && cover.target == m.target
}
