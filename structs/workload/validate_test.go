package workload

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

// jobParts points into a valid job, for a test to change it.
type jobParts struct {
	job    *Job
	group  *Group
	task   *Task
	volume *VolumeRequest
}

func validJob(edits ...func(jobParts)) *Job {
	task := &Task{
		Name: "task", Driver: DriverExec, Config: json.RawMessage(`{"command":"/bin/true"}`),
		Resources: Resources{CPU: 100, MemoryMB: 300}, KillTimeout: 5 * time.Second,
		Restart: RestartPolicy{Attempts: 2, Interval: time.Hour, Mode: RestartFail}, Logs: LogPolicy{MaxFiles: 1, MaxFileSizeMB: 1},
		Mounts: []VolumeMount{{Volume: "data", Destination: "/data"}},
	}
	volume := &VolumeRequest{Name: "data", Type: VolumeCSI, Source: "db", Capability: structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}}
	group := &Group{Name: "main", Count: 1, Tasks: []*Task{task}, Volumes: []*VolumeRequest{volume}}
	job := &Job{Namespace: structs.DefaultNamespace, ID: "db", Name: "db", Type: JobService, Priority: 50, Datacenters: []string{"*"}, Groups: []*Group{group}}
	for _, edit := range edits {
		edit(jobParts{job, group, task, volume})
	}
	return job
}

func (p jobParts) secondVolume(source string) *VolumeRequest {
	second := *p.volume
	second.Name, second.Source = "second", source
	p.group.Volumes = append(p.group.Volumes, &second)
	return &second
}

func (p jobParts) secondGroup() {
	second := *p.group
	second.Name = "second"
	p.job.Groups = append(p.job.Groups, &second)
}

func (p jobParts) constraint(attribute string, operator Operator, value string) {
	p.group.Constraints = []Constraint{{attribute, operator, value}}
}

func TestGoodJobsAreAccepted(t *testing.T) {
	for name, edit := range map[string]func(jobParts){
		"per_alloc":    func(p jobParts) { p.group.Count, p.volume.PerAlloc = 3, true },
		"many writers": func(p jobParts) { p.group.Count, p.volume.Capability.AccessMode = 3, structs.MultiNodeMultiWriter },
		"readers of a single writer": func(p jobParts) {
			p.group.Count, p.volume.Capability.AccessMode, p.volume.ReadOnly = 3, structs.MultiNodeSingleWriter, true
		},
		"scratch":                 func(p jobParts) { p.group.Count, p.volume.Provision = 3, &Provision{Size: 1, Ephemeral: true} },
		"batch groups take turns": func(p jobParts) { p.job.Type = JobBatch; p.secondGroup() },
		"template": func(p jobParts) {
			p.task.Templates = []Template{{Destination: "${NOMAD_SECRETS_DIR}/env", Perms: "600"}}
		},
		"names with spaces": func(p jobParts) { p.job.ID, p.group.Name = "my db", "größe 1" },
	} {
		must.NoError(t, validJob(edit).Validate(), must.Sprint(name))
	}
}

func TestBadJobsNameTheirFault(t *testing.T) {
	for words, edit := range map[string]func(jobParts){
		`job id "a/b" cannot hold a slash`: func(p jobParts) { p.job.ID = "a/b" },
		`group name cannot be ".."`:        func(p jobParts) { p.group.Name = ".." },
		`task name "a\n" holds a control`:  func(p jobParts) { p.task.Name = "a\n" },
		"shared folder":                    func(p jobParts) { p.task.Name = "alloc" },
		"a group is null":                  func(p jobParts) { p.job.Groups = append(p.job.Groups, nil) },
		"a volume is null":                 func(p jobParts) { p.group.Volumes = append(p.group.Volumes, nil) },
		`task "task" is declared twice`:    func(p jobParts) { p.group.Tasks = append(p.group.Tasks, p.task) },
		"the number of tasks is 0":         func(p jobParts) { p.group.Tasks = nil },
		"count is 10001":                   func(p jobParts) { p.group.Count = maxCount + 1 },
		"count is -1":                      func(p jobParts) { p.group.Count = -1 },
		`the name must be "type"`:          func(p jobParts) { p.task.Resources.Devices = []DeviceRequest{{Name: "acme//", Count: 1}} },
		"does not compare ${device.vendor}": func(p jobParts) {
			p.task.Resources.Devices = []DeviceRequest{{Name: "gpu", Count: 1, Constraints: []Constraint{{Attribute: "${meta.a}", Value: "b"}}}}
		},
		`checksum "sha3:00" is not`: func(p jobParts) {
			p.task.Artifacts = []Artifact{{Source: "https://a/b", Destination: "local", Mode: ArtifactAny, Options: map[string]string{"checksum": "sha3:00"}}}
		},
		"secrets is 9999":                       func(p jobParts) { p.task.Resources.SecretsMB = new(int64(9999)) },
		"runs once on each node":                func(p jobParts) { p.job.Type, p.group.Count = JobSystem, 2 },
		`task "task": kill_timeout is 2562047h`: func(p jobParts) { p.task.KillTimeout = math.MaxInt64 },
		"give only one":                         func(p jobParts) { p.group.StopOnClientAfter, p.group.LostAfter = time.Hour, time.Hour },
		"reconcile":                             func(p jobParts) { p.group.Reconcile = "both" },
		"stop_on_client_after is 1ms":           func(p jobParts) { p.group.StopOnClientAfter = time.Millisecond },
		"resources: memory is":                  func(p jobParts) { p.task.Resources.MemoryMB = math.MaxInt64 },
		"reschedule: unlimited needs a delay":   func(p jobParts) { p.group.Reschedule.Unlimited = true },
		"update: min_healthy_time (1h0m0s)": func(p jobParts) {
			p.group.Update = RollPolicy{MaxParallel: 1, MinHealthyTime: time.Hour, HealthyDeadline: time.Minute}
		},
		`kill_signal "SIGNOPE"`:                   func(p jobParts) { p.task.KillSignal = "SIGNOPE" },
		`env key "A=B"`:                           func(p jobParts) { p.task.Env = map[string]string{"A=B": ""} },
		`driver "java" is not supported`:          func(p jobParts) { p.task.Driver = "java" },
		"one at least must be a main task":        func(p jobParts) { p.task.Hook = HookPrestart },
		"both ask for static port 80":             func(p jobParts) { p.group.Ports = []Port{{Label: "a", Static: 80}, {Label: "b", Static: 80}} },
		`csi_plugin: id "../x"`:                   func(p jobParts) { p.task.Plugin = &PluginConfig{ID: "../x", Type: structs.PluginNode} },
		`operator "~"`:                            func(p jobParts) { p.constraint("${meta.a}", "~", "") },
		"error parsing regexp":                    func(p jobParts) { p.constraint("${meta.a}", "regexp", "(") },
		`attribute "${node.name}" is not known`:   func(p jobParts) { p.constraint("${node.name}", "=", "a") },
		"set per_alloc = true":                    func(p jobParts) { p.group.Count = 2 },
		"cannot hold it together":                 func(p jobParts) { p.secondGroup() },
		"needs read_only = true":                  func(p jobParts) { p.volume.Capability.AccessMode = structs.MultiNodeReader },
		"attachment_mode are both required":       func(p jobParts) { p.volume.Capability.AttachmentMode = "" },
		"per_alloc cannot be used in a system":    func(p jobParts) { p.job.Type, p.volume.PerAlloc = JobSystem, true },
		"source with its suffix is 131 bytes":     func(p jobParts) { p.volume.Source, p.volume.PerAlloc = strings.Repeat("x", structs.MaxIDLength), true },
		"provision: size is required":             func(p jobParts) { p.volume.Provision = &Provision{} },
		`provision needs type = "csi"`:            func(p jobParts) { p.volume.Type, p.volume.Provision = VolumeHost, &Provision{Size: 1} },
		`mode "0999" is not an octal`:             func(p jobParts) { p.volume.Mode = "0999" },
		"the group has no volume of that name":    func(p jobParts) { p.task.Mounts[0].Volume = "other" },
		`sub_path "a/../../b" cannot hold ".."`:   func(p jobParts) { p.task.Mounts[0].SubPath = "a/../../b" },
		`sub_path "/etc" must be relative`:        func(p jobParts) { p.task.Mounts[0].SubPath = "/etc" },
		`destination "../data" cannot hold ".."`:  func(p jobParts) { p.task.Mounts[0].Destination = "../data" },
		"leads out of the task's folder":          func(p jobParts) { p.task.Templates = []Template{{Destination: "local/../../x"}} },
		`template "local/x": `:                    func(p jobParts) { p.task.Templates = []Template{{Destination: "local/x", Text: `{{ plugin "a" }}`}} },
		"raw_exec task has no file system of its": func(p jobParts) { p.task.Driver = DriverRawExec },
	} {
		err := validJob(edit).Validate()
		must.ErrorContains(t, err, words)
		must.Eq(t, errs.Invalid, errs.ClassOf(err), must.Sprint(words))
	}
}

func TestSameVolumeTwice(t *testing.T) {
	must.ErrorContains(t, validJob(func(p jobParts) { p.secondVolume("db") }).Validate(), `volumes "data" and "second" both name the source "db"`)
	indexed := func(source string) error {
		return validJob(func(p jobParts) {
			p.group.Count, p.volume.Capability.AccessMode = 2, structs.MultiNodeMultiWriter
			p.secondVolume(source)
			p.volume.PerAlloc = true
		}).Validate()
	}
	must.ErrorContains(t, indexed("db[1]"), `both name the source "db[1]"`)
	must.NoError(t, indexed("db[2]"))
	must.NoError(t, indexed("db"))
}

func TestContainersLeaseNeedsADetachOnlyOnAnOlderNode(t *testing.T) {
	group := &Group{StopOnClientAfter: time.Second, Tasks: []*Task{{Driver: DriverDocker}}}
	must.True(t, group.LeaseOn(&structs.Node{}).NeedsDetach)
	must.False(t, group.LeaseOn(&structs.Node{Info: structs.NodeInfo{Features: []structs.Feature{structs.FeatureLeaseGuard}}}).NeedsDetach)
}

func TestPodmansLeaseAlwaysNeedsADetach(t *testing.T) {
	group := &Group{StopOnClientAfter: time.Second, Tasks: []*Task{{Driver: driverconfig.DriverPodman}}}
	must.True(t, group.LeaseOn(&structs.Node{Info: structs.NodeInfo{Features: []structs.Feature{structs.FeatureLeaseGuard}}}).NeedsDetach)
}
