package convert

import (
	"cmp"
	"maps"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// HideSecrets takes the places where tasks are given their secrets out of a job from APIJob. It reports whether any was in use.
func HideSecrets(shown *api.Job) (hid bool) {
	if len(shown.Payload) > 0 {
		shown.Payload, hid = []byte(api.Redacted), true
	}
	hideIt := func(_ string, _ any, hide func()) { hide(); hid = true }
	for _, group := range shown.TaskGroups {
		eachCheckSecret(group.Services, hideIt)
		for _, task := range group.Tasks {
			task.Env = maps.Clone(task.Env) // it may be the stored one
			for _, artifact := range task.Artifacts {
				artifact.GetterOptions, artifact.GetterHeaders = maps.Clone(artifact.GetterOptions), maps.Clone(artifact.GetterHeaders)
			}
			eachSecret(task, hideIt)
		}
	}
	return hid
}

// refuseHidden is the visitor that keeps a reader's copy of a job from replacing its secrets.
func (b block) refuseHidden(key string, value any, _ func()) {
	if value == api.Redacted {
		b.check(errs.InvalidKey(key, "%s holds %q, which is how a secret is hidden from a token that may only read the job; give the real one", key, api.Redacted))
	}
}

// A secretVisitor is given the key of the task or group that a value stands under.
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
	for _, artifact := range task.Artifacts {
		eachArtifactSecret(cmp.Or(artifact, &api.TaskArtifact{}), visit)
	}
	eachCheckSecret(task.Services, visit)
	driverconfig.EachSecret(task.Config, func(value any, replace func(string)) {
		visit("config", value, func() { replace(api.Redacted) })
	})
}

func eachCheckSecret(services []*api.Service, visit secretVisitor) {
	for _, service := range services {
		checks := valueOf(service).Checks
		for i := range checks {
			for name, values := range checks[i].Header {
				visit("service", strings.Join(values, ","), func() {
					checks[i].Header = maps.Clone(checks[i].Header) // it may be the stored one
					checks[i].Header[name] = []string{api.Redacted}
				})
			}
		}
	}
}

func eachArtifactSecret(artifact *api.TaskArtifact, visit secretVisitor) {
	if source := valueOf(artifact.GetterSource); (workload.Artifact{Source: source}).Title() != source {
		visit("artifact", source, func() { artifact.GetterSource = new(api.Redacted) })
	}
	for _, values := range []map[string]string{artifact.GetterOptions, artifact.GetterHeaders} {
		for name, value := range values {
			if name != "checksum" {
				visit("artifact", value, func() { values[name] = api.Redacted })
			}
		}
	}
}

// secretSource keeps a source in its holder's namespace, of which Vault is told. An empty one is yet to be known, or the default.
func secretSource(given *api.SecretSource, namespace string, writtenOut bool) (*structs.SecretSource, error) {
	if given == nil {
		return nil, nil //nolint:nilnil // there is none
	}
	from := (*structs.SecretSource)(given).With("")
	if from.Namespace = cmp.Or(namespace, given.Namespace, structs.DefaultNamespace); given.Namespace != "" && given.Namespace != from.Namespace {
		return nil, errs.Keys("secrets_from", "namespace").Invalid("secrets_from: only a class can name another namespace than its own")
	}
	return from, from.Validate(writtenOut)
}
