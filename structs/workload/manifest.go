package workload

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

// ForManifest returns the job as a backup keeps it: without its source and its mount
// flags, and with structs.Redacted in each place where tasks are given their secrets.
func (j *Job) ForManifest() json.RawMessage {
	shown := *j
	shown.Submission = nil
	// A stored job has only types that JSON can hold.
	encoded, _ := json.Marshal(&shown)
	var clone Job
	if json.Unmarshal(encoded, &clone) != nil {
		return nil
	}
	if clone.Launch != nil && len(clone.Launch.Payload) > 0 {
		clone.Launch.Payload = []byte(structs.Redacted)
	}
	for _, group := range clone.Groups {
		for _, task := range group.Tasks {
			task.hideSecrets()
		}
		for _, service := range group.AllServices() {
			service.hideSecrets()
		}
	}
	encoded, _ = json.Marshal(&clone)
	return encoded
}

func (s *Service) hideSecrets() {
	for _, check := range s.Checks {
		for name := range check.Header {
			check.Header[name] = []string{structs.Redacted}
		}
	}
}

func (t *Task) hideSecrets() {
	for name := range t.Env {
		t.Env[name] = structs.Redacted
	}
	for i := range t.Templates {
		t.Templates[i].Text = structs.Redacted
	}
	for i, artifact := range t.Artifacts {
		t.Artifacts[i].Source = artifact.Title()
		for _, values := range []map[string]string{artifact.Options, artifact.Headers} {
			for name := range values {
				values[name] = structs.Redacted
			}
		}
	}
	var config map[string]any
	decoder := json.NewDecoder(bytes.NewReader(t.Config))
	decoder.UseNumber()
	_ = decoder.Decode(&config) // one that cannot be read is left out
	driverconfig.EachSecret(config, func(_ any, replace func(string)) { replace(structs.Redacted) })
	t.Config, _ = json.Marshal(config)
}

// JobOf returns the job that a backup has kept, or nil if it has none. Anyone who can write to the repository may have written it.
func JobOf(m *structs.Manifest) (*Job, error) {
	if len(m.Job) == 0 {
		return nil, nil
	}
	job := new(Job)
	err := json.Unmarshal(m.Job, job)
	if err != nil || !job.whole() {
		return nil, errs.Failed(errs.ReasonDamaged, "the job in backup %.140s cannot be read", m.ID)
	}
	return job, nil
}

func (j *Job) whole() bool {
	return !slices.ContainsFunc(j.Groups, func(g *Group) bool {
		return g == nil || slices.Contains(g.Tasks, nil) || slices.Contains(g.Volumes, nil)
	})
}
