package workload

import (
	"encoding/json"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestAManifestKeepsTheJobWithoutItsSecrets(t *testing.T) {
	services := []Service{{Checks: []Check{{Header: map[string][]string{"Authorization": {"hunter2"}}}}}}
	task := &Task{
		Name: "db", Services: services, Env: map[string]string{"PASSWORD": "hunter2"}, Templates: []Template{{Text: "hunter2", Destination: "secrets/x"}},
		Config: json.RawMessage(`{"image":"db","auth":[{"password":"hunter2"}],"shm_size":9007199254740993}`),
	}
	volume := &VolumeRequest{Name: "data", MountOptions: structs.MountOptions{FSType: "xfs", Flags: structs.MountFlags{"password=hunter2"}}}
	job := &Job{ID: "db", Submission: &Submission{Source: "hunter2"}, Groups: []*Group{{Services: services, Tasks: []*Task{task}, Volumes: []*VolumeRequest{volume}}}}
	manifest := &structs.Manifest{Job: job.ForManifest()}
	must.StrNotContains(t, string(manifest.Job), "hunter2")
	must.Eq(t, "hunter2", task.Env["PASSWORD"])

	kept, err := JobOf(manifest)
	must.NoError(t, err)
	must.Eq(t, `{"auth":[{"password":"[REDACTED]"}],"image":"db","shm_size":9007199254740993}`, string(kept.Groups[0].Tasks[0].Config))
	must.Eq(t, "xfs", kept.Groups[0].Volumes[0].MountOptions.FSType)

	_, err = JobOf(&structs.Manifest{Job: json.RawMessage(`{"Groups":[null]}`)})
	must.Error(t, err)
}
