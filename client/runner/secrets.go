package runner

import (
	"cmp"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/workload"
)

// defaultSecretsMB is as much as a task's templates may come to. Only what is written takes memory.
const defaultSecretsMB = 16

func (t *task) createSecrets(config *workload.Task) error {
	return t.runner.dir.CreateSecrets(t.name, cmp.Or(config.Resources.SecretsSize(), defaultSecretsMB), func(path string) bool {
		viewer, mayBeBlind := t.driver.(drivers.MountViewer)
		return !mayBeBlind || viewer.SeesMount(path)
	})
}

func (r *Runner) removeSecrets() {
	for _, t := range r.tasks {
		if err := r.dir.RemoveSecrets(t.name); err != nil {
			t.logger.Warn("cannot remove the task's secrets", "error", err)
		}
	}
}
