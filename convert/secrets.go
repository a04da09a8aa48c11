package convert

import (
	"maps"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

// HideSecrets takes the places where tasks are given their secrets out of a job from APIJob. It reports whether any was in use.
func HideSecrets(shown *api.Job) (hid bool) {
	for _, group := range shown.TaskGroups {
		for _, task := range group.Tasks {
			task.Env = maps.Clone(task.Env) // it may be the stored one
			eachSecret(task, func(_ string, _ any, hide func()) { hide(); hid = true })
		}
	}
	return hid
}

// checkNoneHidden keeps a reader's copy of a job from replacing its secrets.
func checkNoneHidden(task *api.Task) (err error) {
	eachSecret(task, func(key string, value any, _ func()) {
		if value == api.Redacted {
			err = errs.InvalidKey(key, "%s holds %q, which is how a secret is hidden from a token that may only read the job; give the real one", key, api.Redacted)
		}
	})
	return err
}

// A secretVisitor is given the task's key that a value stands under.
type secretVisitor func(key string, value any, hide func())

func eachSecret(task *api.Task, visit secretVisitor) {
	for name, value := range task.Env {
		visit("env", value, func() { task.Env[name] = api.Redacted })
	}
	for _, template := range task.Templates {
		if template != nil {
			visit("template", valueOf(template.EmbeddedTmpl), func() { template.EmbeddedTmpl = new(api.Redacted) })
		}
	}
	driverconfig.EachSecret(task.Config, func(value any, replace func(string)) {
		visit("config", value, func() { replace(api.Redacted) })
	})
}
