package workload

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func (p jobParts) docker(keys string) {
	p.task.Driver, p.task.Config = DriverDocker, json.RawMessage(`{"image":"x",`+keys+`}`)
}

func (p jobParts) template(destination string) {
	p.task.Templates = append(p.task.Templates, Template{Destination: destination})
}

func (p jobParts) mountAt(destination string) { p.task.Mounts[0].Destination = destination }

func TestPathsThatANodeMayMakeSenseOfAreAccepted(t *testing.T) {
	for name, edit := range map[string]func(jobParts){
		"the node's": func(p jobParts) {
			p.mountAt(`/${node.unique.name}/${node.region}/${meta["a b"]}/${attr.x}/${NOMAD_META_a}`)
		},
		"the agent's": func(p jobParts) { p.mountAt("/${HOME}") },
		"from env":    func(p jobParts) { p.docker(`"work_dir":"/${DIR}"`); p.task.Env = map[string]string{"DIR": "a"} },
		"from templates": func(p jobParts) {
			p.docker(`"work_dir":"/${DIR}"`)
			p.task.Templates = []Template{{Destination: "data/env", Env: true}}
		},
		"for a shell":    func(p jobParts) { p.docker(`"args":["${i} ${A:-b}"]`); p.task.Env = map[string]string{"PS1": "${PWD}"} },
		"beside a mount": func(p jobParts) { p.template("database/a"); p.template("etc/a") },
		"bound into a volume": func(p jobParts) {
			p.docker(`"volumes":["./data/conf:/data/conf"]`)
			p.template("data/conf/a")
		},
		"bound elsewhere": func(p jobParts) { p.docker(`"volumes":["local/a:/etc/a"]`); p.mountAt("/local"); p.template("local/a") },
	} {
		must.NoError(t, validJob(edit).Validate(), must.Sprint(name))
	}
}

func TestPathsThatNoNodeCouldUseAreRefused(t *testing.T) {
	plugin := func(p jobParts, dir string) {
		p.task.Plugin = &PluginConfig{ID: "p", Type: structs.PluginNode, MountDir: dir, StagePublishBaseDir: "/local/csi"}
	}
	for words, edit := range map[string]func(jobParts){
		`destination "/${NOMAD_JOB_NAM}": ${NOMAD_JOB_NAM} is not`: func(p jobParts) { p.mountAt("/${NOMAD_JOB_NAM}") },
		`sub_path "${node.name}"`:                                  func(p jobParts) { p.task.Mounts[0].SubPath = "${node.name}" },
		"${NOMAD_PORT_none} is not":                                func(p jobParts) { p.template("local/${NOMAD_PORT_none}") },
		"${NOMAD_DC is not":                                        func(p jobParts) { p.mountAt("/${NOMAD_DC") },
		"config.work_dir":                                          func(p jobParts) { p.task.Config = json.RawMessage(`{"command":"a","work_dir":"/${NOMAD_X}"}`) },
		"config.volumes":                                           func(p jobParts) { p.docker(`"volumes":["/srv/${HOME}:/a"]`) },
		"config.mounts[0].source":                                  func(p jobParts) { p.docker(`"mounts":[{"source":"${A}","target":"/a"}]`) },
		"config.devices[0].container_path":                         func(p jobParts) { p.docker(`"devices":[{"host_path":"/a","container_path":"/${A}"}]`) },
		`source "db-${NOMAD_ALLOC_INDEX}" cannot hold`:             func(p jobParts) { p.volume.Source = "db-${NOMAD_ALLOC_INDEX}" },
		`mount_dir "/${NOMAD_DC}" cannot hold`:                     func(p jobParts) { plugin(p, "/${NOMAD_DC}") },
		`name "${A}" cannot hold`:                                  func(p jobParts) { p.task.Name = "${A}" },

		`hidden by the volume_mount of data at "/local/conf"`: func(p jobParts) { p.mountAt("${NOMAD_TASK_DIR}/conf/"); p.template("local/conf/a") },
		`hidden by the volume_mount of data at "/alloc"`:      func(p jobParts) { p.mountAt("alloc"); p.template("../alloc/a") },
		"hidden by csi_plugin's stage_publish_base_dir":       func(p jobParts) { plugin(p, "/csi"); p.template("local/csi/a") },
		"hidden by the sandbox's own mount":                   func(p jobParts) { p.template("/dev/a") },
		"hidden by config.mount[0].target":                    func(p jobParts) { p.docker(`"mount":[{"type":"tmpfs","target":"/secrets"}]`); p.template("secrets/a") },
		`hidden by the volume_mount of data at "/local/sub"`: func(p jobParts) {
			p.docker(`"volumes":["local:/local"]`)
			p.mountAt("/local/sub")
			p.template("local/sub/a")
		},
		"config.volumes and the volume_mount of data are both": func(p jobParts) { p.docker(`"volumes":["local:/data/"]`) },
		"mount_dir and the volume_mount of data are both":      func(p jobParts) { plugin(p, "/data") },
	} {
		err := validJob(edit).Validate()
		must.ErrorContains(t, err, words)
		_, keyed := errors.AsType[*errs.KeyError](err)
		must.True(t, keyed && errs.ClassOf(err) == errs.Invalid, must.Sprint(words))
	}
}
