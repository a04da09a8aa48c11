package client

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/workload"
)

func TestAPathThatIsWrongOnThisNodeFailsTheTaskBeforeAnythingIsMade(t *testing.T) {
	for words, spoil := range map[string]func(*workload.Task){
		"${meta.none} is not a variable": func(task *workload.Task) { task.Mounts[0].SubPath = "${meta.none}" },
		"${TYPO} is not a variable":      func(task *workload.Task) { task.Env["DIR"], task.Mounts[0].Destination = "${TYPO}", "/${DIR}" },
		"config.work_dir":                func(task *workload.Task) { task.Config = json.RawMessage(`{"command":"a","work_dir":"/${NONE}"}`) },
		`destination "local/${NONE}/b"`: func(task *workload.Task) {
			task.Templates = append(task.Templates, workload.Template{Destination: "local/${NONE}/b"})
		},
		"would be hidden": func(task *workload.Task) { task.Mounts[0].Destination = "/${DIR}" },
		"would hide the other": func(task *workload.Task) {
			task.Env["DIR"], task.Mounts = "db", append(task.Mounts, workload.VolumeMount{Volume: "db", Destination: "/${DIR}"})
		},
	} {
		t.Run(words, func(t *testing.T) {
			w := start(t)
			alloc := service("one", "db")
			task := mainOf(alloc)
			task.Env, task.Templates = map[string]string{"DIR": "local"}, []workload.Template{{Destination: "local/a"}}
			spoil(task)
			w.place(alloc)
			w.awaitStatus("one", workload.AllocFailed)
			w.awaitEvent("one", words)
			w.Change(func() { must.MapEmpty(t, w.runs) })
			made, err := filepath.Glob(filepath.Join(w.config.AllocDir, "one/main/local/*"))
			must.NoError(t, err)
			must.SliceEmpty(t, made)
		})
	}
}

func TestTheDriverHearsOfTheTemplatesThatTheTaskMustSee(t *testing.T) {
	w := start(t)
	alloc := service("one")
	mainOf(alloc).Templates = []workload.Template{{Destination: "/etc/${NOMAD_TASK_NAME}"}, {Destination: "etc/env", Env: true}}
	w.place(alloc)
	must.Eq(t, []string{"etc/main"}, w.run("one/main").spec.Files)
}

func TestAMountThatARunLeavesInUseIsTriedAgain(t *testing.T) {
	w := start(t)
	w.place(service("one"))
	run := w.run("one/main")
	w.Change(func() { run.busy = 1 })
	w.stop("one")
	w.until("the run to be destroyed", func() bool { return run.destroyed })
}
