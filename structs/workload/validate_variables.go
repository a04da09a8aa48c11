package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

// The names that a node sets for a task, after "NOMAD_". A port's label follows those of ports.
var (
	taskVariables = strings.Fields(`ALLOC_ID SHORT_ALLOC_ID ALLOC_NAME ALLOC_INDEX ALLOC_DIR TASK_DIR SECRETS_DIR TASK_NAME
		GROUP_NAME JOB_ID JOB_NAME JOB_PARENT_ID NAMESPACE DC REGION CPU_CORES CPU_LIMIT MEMORY_LIMIT MEMORY_MAX_LIMIT`)
	portVariables = strings.Fields(`PORT_ ALLOC_PORT_ HOST_PORT_ IP_ HOST_IP_ ADDR_ HOST_ADDR_ ALLOC_IP_ ALLOC_ADDR_`)
	notInShell    = regexp.MustCompile(`[^a-zA-Z0-9_]`)
)

// ShellName returns the twin of a variable's name that a shell can read.
func ShellName(name string) string { return notInShell.ReplaceAllString(name, "_") }

// CheckPaths is for a task whose ${…} a node has filled in. It refuses a path that
// still has one, and a template or a mount that another mount would hide.
func (t *Task) CheckPaths() error {
	return t.checkPaths(func(string) bool { return false })
}

// validatePaths does as CheckPaths, as far as that can be known before there is a node.
func (g *Group) validatePaths(t *Task) error {
	return cmp.Or(t.validateLiterals(), t.checkPaths(func(name string) bool { return g.maySet(t, name) }))
}

func (t *Task) checkPaths(maySet func(name string) bool) error {
	check := func(key errs.Path, value string) error {
		unknown := tmpl.Unreplaced(tmpl.Replace(value, func(name string) (string, bool) { return "x", maySet(name) }))
		if unknown == "" {
			return nil
		}
		return key.Invalid("%s %.140q: %.140s is not a variable of the task or its node", key, value, unknown)
	}
	for i, mount := range t.Mounts {
		if err := cmp.Or(check(errs.Keys("destination"), mount.Destination), check(errs.Keys("sub_path"), mount.SubPath)); err != nil {
			return errs.Under(errs.Key{Name: "volume_mount", Nth: i + 1}, fmt.Sprintf("volume_mount of %.140q: ", mount.Volume), err)
		}
	}
	for i, template := range t.Templates {
		if err := check(errs.Keys("destination"), template.Destination); err != nil {
			return errs.Under(errs.Key{Name: "template", Nth: i + 1}, "template: ", err)
		}
	}
	paths, mounts := driverconfig.Paths(t.Driver, t.Config)
	for _, path := range paths {
		if err := check(path.Key, path.Value); err != nil {
			return err
		}
	}
	return t.checkNothingHidden(mounts)
}

// maySet reports whether some node could have a value for the name.
func (g *Group) maySet(t *Task, name string) bool {
	for key := range t.Env {
		if key == name || tmpl.Unreplaced(key) != "" {
			return true
		}
	}
	own, isOwn := strings.CutPrefix(name, "NOMAD_")
	switch {
	case slices.ContainsFunc(t.Templates, func(template Template) bool { return template.Env }),
		strings.HasPrefix(name, "attr."), strings.HasPrefix(name, "meta."), name == "node.region":
		return true
	case strings.HasPrefix(name, "node."):
		_, known := ResolveOn(new(structs.Node), "${"+name+"}")
		return known
	case !isOwn:
		// Other tasks inherit the agent's environment.
		return !t.InContainer() || t.Plugin != nil && name == "CSI_ENDPOINT"
	}
	return slices.Contains(taskVariables, own) || strings.HasPrefix(own, "META_") ||
		slices.ContainsFunc(g.Ports, func(port Port) bool {
			return slices.ContainsFunc(portVariables, func(prefix string) bool {
				name := prefix + port.LabelFor(t.Name)
				return own == name || own == ShellName(name)
			})
		})
}

// validateLiterals checks the names that become paths as they are written.
func (t *Task) validateLiterals() error {
	plugin := cmp.Or(t.Plugin, &PluginConfig{})
	return cmp.Or(
		structs.Required(validateLiteral, "name", t.Name),
		errs.InBlock("csi_plugin", cmp.Or(
			structs.Required(validateLiteral, "id", string(plugin.ID)),
			structs.Required(validateLiteral, "mount_dir", plugin.MountDir),
			structs.Required(validateLiteral, "stage_publish_base_dir", plugin.StagePublishBaseDir))))
}

func validateLiteral(what, value string) error {
	if written := tmpl.Unreplaced(value); written != "" {
		return errs.Errorf(errs.Invalid, "%s %.140q cannot hold %.140s: no node fills in variables there", what, value, written)
	}
	return nil
}
