package convert

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/pannier-io/pannier/structs/errs"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/structs/workload"
)

// extras is text to add to the blocks of the smallest job.
type extras struct{ job, group, task string }

func (e extras) source() string {
	return fmt.Sprintf("job \"j\" {\n%s\ngroup \"g\" {\n%s\ntask \"t\" {\ndriver = \"exec\"\nconfig { command = \"/bin/true\" }\n%s\n}\n}\n}", e.job, e.group, e.task)
}

func (e extras) convert(t *testing.T) (*workload.Job, []string, error) {
	t.Helper()
	given, err := jobspec.Parse("j.hcl", []byte(e.source()), jobspec.Options{})
	must.NoError(t, err)
	return Job(given)
}

func (e extras) mustConvert(t *testing.T) *workload.Job {
	t.Helper()
	job, warnings, err := e.convert(t)
	must.NoError(t, err)
	must.SliceEmpty(t, warnings)
	return job
}

// resend passes a value through JSON, as HTTP would.
func resend[T any](t *testing.T, from any) *T {
	t.Helper()
	encoded, err := json.Marshal(from)
	must.NoError(t, err)
	to := new(T)
	must.NoError(t, json.Unmarshal(encoded, to))
	return to
}

const csiVolume = `volume "v" {
  type = "csi"
  source = "v"
  access_mode = "single-node-writer"
  attachment_mode = "file-system"
  %s
}
`

var everything = extras{
	job: `priority = 70
		meta { a = "b" }
		affinity {
		  attribute = "${node.class}"
		  value = "ssd"
		}`,
	group: fmt.Sprintf(csiVolume, "per_alloc = true\nowner = 70\nmode = \"0750\"\nmount_options { fs_type = \"xfs\" }\nprovision { size = \"1GiB\" }") + `
		count = 3
		constraint { distinct_hosts = true }
		disconnect { stop_on_client_after = "10s" }
		network {
		  port "a" {}
		  port "b" { static = 80 }
		}`,
	task: `kill_signal = "SIGINT"
		env { A = "b" }
		volume_mount {
		  volume = "v"
		  destination = "/v"
		  sub_path = "x"
		}
		template {
		  data = "A={{ env \"NOMAD_DC\" }}"
		  destination = "local/env"
		  env = true
		  uid = 70
		}
		csi_plugin {
		  id = "p"
		  type = "node"
		}`,
}

func TestDefaults(t *testing.T) {
	restart := workload.RestartPolicy{Attempts: 2, Interval: 30 * time.Minute, Delay: 15 * time.Second, Mode: "fail"}
	roll := workload.RollPolicy{MaxParallel: 1, MinHealthyTime: 10 * time.Second, HealthyDeadline: 5 * time.Minute}
	must.Eq(t, &workload.Job{
		Namespace: "default", ID: "j", Name: "j", Region: "global", Type: "service",
		Priority: 50, Datacenters: []string{"*"}, NodePool: "default",
		Groups: []*workload.Group{{
			Name: "g", Count: 1, DiskMB: 300, Restart: restart, Update: roll, Migrate: roll,
			Reschedule: workload.ReschedulePolicy{Unlimited: true, Delay: 30 * time.Second, MaxDelay: time.Hour, DelayFunction: "exponential"},
			Tasks: []*workload.Task{{
				Name: "t", Driver: "exec", Config: json.RawMessage(`{"command":"/bin/true"}`),
				Resources: workload.Resources{CPU: 100, MemoryMB: 300}, Restart: restart,
				KillTimeout: 5 * time.Second, Logs: workload.LogPolicy{MaxFiles: 10, MaxFileSizeMB: 10},
			}},
		}},
	}, extras{}.mustConvert(t))

	batch := extras{job: `type = "batch"`}.mustConvert(t).Groups[0]
	must.Eq(t, 3, batch.Tasks[0].Restart.Attempts)
	must.Eq(t, workload.ReschedulePolicy{Attempts: 1, Interval: 24 * time.Hour, Delay: 5 * time.Second, DelayFunction: "constant"}, batch.Reschedule)
}

func TestPoliciesAreInheritedKeyByKey(t *testing.T) {
	group := extras{
		job:   "update {\nmax_parallel = 2\nmin_healthy_time = \"1s\"\n}\nreschedule { interval = \"1h\" }",
		group: "update { min_healthy_time = 0 }\nreschedule { attempts = 4 }\nrestart { attempts = 0 }",
		task:  `restart { delay = "1s" }`,
	}.mustConvert(t).Groups[0]
	must.Eq(t, workload.RollPolicy{MaxParallel: 2, HealthyDeadline: 5 * time.Minute}, group.Update)
	must.Eq(t, workload.ReschedulePolicy{Attempts: 4, Interval: time.Hour, Delay: 30 * time.Second, MaxDelay: time.Hour, DelayFunction: "exponential"}, group.Reschedule)
	must.Eq(t, workload.RestartPolicy{Interval: 30 * time.Minute, Delay: time.Second, Mode: "fail"}, group.Tasks[0].Restart)
}

func TestOlderSpellingsOfTheWaitForANode(t *testing.T) {
	group := extras{group: "max_client_disconnect = \"1h\"\nprevent_reschedule_on_lost = true"}.mustConvert(t).Groups[0]
	must.Eq(t, time.Hour, group.LostAfter)
	must.True(t, group.NoReplacement)
}

func TestOlderSpellingOfTheLease(t *testing.T) {
	must.Eq(t, time.Minute, extras{group: `stop_after_client_disconnect = "1m"`}.mustConvert(t).Groups[0].StopOnClientAfter)
}

func TestInspectedJobRunsUnchanged(t *testing.T) {
	for _, e := range []extras{everything, {job: `type = "batch"`}, {job: `type = "system"`}} {
		job := e.mustConvert(t)
		encoded, err := json.Marshal(APIJob(job))
		must.NoError(t, err)
		given, err := jobspec.Parse("j.json", encoded, jobspec.Options{})
		must.NoError(t, err)
		again, warnings, err := Job(given)
		must.NoError(t, err)
		must.SliceEmpty(t, warnings)
		must.Eq(t, job, again)
	}
}

func TestSDKDefaultsAreNeitherRefusedNorWarnedOf(t *testing.T) {
	for _, kind := range []string{"service", "batch", "system"} {
		given, err := jobspec.Parse("j.hcl", []byte(extras{job: fmt.Sprintf("type = %q", kind), group: "disconnect {}", task: everything.task}.source()), jobspec.Options{})
		must.NoError(t, err)
		given.TaskGroups[0].Tasks[0].VolumeMounts = nil
		sdk := resend[nomad.Job](t, given)
		sdk.Canonicalize()
		_, warnings, err := Job(resend[api.Job](t, sdk))
		must.NoError(t, err)
		must.SliceEmpty(t, warnings)

		asFile, err := json.Marshal(sdk)
		must.NoError(t, err)
		_, err = jobspec.Parse("j.json", asFile, jobspec.Options{})
		must.NoError(t, err)
	}
}

func TestSDKFeaturesAreNoticed(t *testing.T) {
	sdk := resend[nomad.Job](t, APIJob(extras{}.mustConvert(t)))
	sdk.Multiregion = &nomad.Multiregion{Regions: []*nomad.MultiregionRegion{{Name: "eu"}}}
	sdk.TaskGroups[0].Services = []*nomad.Service{{Name: "s", Connect: &nomad.ConsulConnect{Native: true}}}
	sdk.TaskGroups[0].Tasks[0].Artifacts = []*nomad.TaskArtifact{{}}
	_, _, err := Job(resend[api.Job](t, sdk))
	for _, feature := range []string{"multiregion", "connect", "artifact"} {
		must.ErrorContains(t, err, feature)
	}
}

func TestRefusalsNameTheBlock(t *testing.T) {
	for want, e := range map[string]extras{
		`periodic needs type = "batch"`:                                   {job: `periodic { cron = "@daily" }`},
		`the meta key "a" is listed twice`:                                {job: "type = \"batch\"\nparameterized {\nmeta_required = [\"a\"]\nmeta_optional = [\"a\"]\n}"},
		`dispatch_payload needs a parameterized job`:                      {task: `dispatch_payload { file = "a" }`},
		`give either cpu or cores`:                                        {task: "resources {\ncpu = 1\ncores = 1\n}"},
		`dns.servers "name" is not an IP address`:                         {group: "network {\ndns { servers = [\"name\"] }\n}"},
		`destination "../x" is not in the task's folder`:                  {task: "artifact {\nsource = \"https://a/b\"\ndestination = \"../x\"\n}"},
		`group "g": mode "overlay" is not`:                                {group: `network { mode = "overlay" }`},
		`group "g": service "": connect is not`:                           {group: "service {\nconnect {\nsidecar_service {}\n}\n}"},
		`volume "v": provision.size must be above zero`:                   {group: fmt.Sprintf(csiVolume, "provision { size = 0 }")},
		`volume "v": mount_flags holds "[REDACTED]"`:                      {group: fmt.Sprintf(csiVolume, `mount_options { mount_flags = ["[REDACTED]"] }`)},
		`task "t": artifact "file:///etc": source must be`:                {task: `artifact { source = "file:///etc" }`},
		`template "local/a": template function "plugin" is not supported`: {task: "template {\ndestination = \"local/a\"\nleft_delimiter = \"[[\"\nright_delimiter = \"]]\"\ndata = \"[[ plugin `a` ]]\"\n}"},
		`spread: attribute is required`:                                   {job: `spread {}`},
		`group "g": spread: weight`:                                       {group: "spread {\nattribute = \"${meta.a}\"\nweight = 101\n}"},
		`the targets add up to 120 percent`:                               {job: "spread {\nattribute = \"${meta.a}\"\ntarget \"x\" { percent = 60 }\ntarget \"y\" { percent = 60 }\n}"},
		`count`:                                                           {group: "count = 99999"},
	} {
		t.Run(want, func(t *testing.T) {
			_, _, err := e.convert(t)
			must.ErrorContains(t, err, want)
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
		})
	}
}

func TestWhatIsSafeToLeaveOutWarns(t *testing.T) {
	for want, e := range map[string]extras{
		`group "g": task "t": vault.policies is ignored`: {task: `vault { policies = ["a"] }`},
		`group "g": reschedule is ignored`:               {job: `type = "system"`, group: `reschedule { attempts = 1 }`},
	} {
		t.Run(want, func(t *testing.T) {
			_, warnings, err := e.convert(t)
			must.NoError(t, err)
			must.SliceLen(t, 1, warnings)
			must.StrHasPrefix(t, want, warnings[0])
		})
	}
}

func TestJobRepliesHideMountFlags(t *testing.T) {
	job := extras{group: fmt.Sprintf(csiVolume, `mount_options { mount_flags = ["password=x", "ro"] }`)}.mustConvert(t)
	must.Eq(t, []string{api.Redacted}, APIJob(job).TaskGroups[0].Volumes["v"].MountOptions.MountFlags)
}

func FuzzJob(f *testing.F) {
	f.Add(`{"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "a"}}]}]}`)
	f.Add(`{"ID": "j", "Constraints": [null], "Affinities": [null], "TaskGroups": [null, {"Volumes": {"v": null}, "Networks": [null], "Services": [null],
		"Tasks": [null, {"Templates": [null], "VolumeMounts": [null], "Identities": [null]}]}]}`)
	f.Add(`{"ID": "j", "Spreads": [{"Attribute": "${meta.a}", "SpreadTarget": [{"Value": "b", "Percent": 1}, null]}, null], "TaskGroups": [{"Name": "g"}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var given *api.Job
		if json.Unmarshal([]byte(body), &given) != nil {
			return
		}
		job, _, err := Job(given)
		if err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
			return
		}
		_, err = json.Marshal(APIJob(job))
		must.NoError(t, err)
	})
}

func TestTheClosestVaultAndCheckRestartBlocksCount(t *testing.T) {
	vaultOf := func(e extras) *workload.Vault { return e.mustConvert(t).Groups[0].Tasks[0].Vault }
	job, group := `vault { role = "job" }`, `vault { env = false }`
	must.Eq(t, &workload.Vault{Role: "job", Env: true, ChangeMode: "restart", ChangeSignal: "SIGHUP"}, vaultOf(extras{job: job}))
	must.Eq(t, &workload.Vault{ChangeMode: "restart", ChangeSignal: "SIGHUP"}, vaultOf(extras{job: job, group: group}))
	must.Eq(t, "task", vaultOf(extras{job: job, group: group, task: `vault { role = "task" }`}).Role)

	service := extras{task: `service {
		name = "${TASKGROUP}-${TASK}"
		port = 80
		check_restart {
			limit = 3
			grace = "1m"
		}
		check {
			type     = "tcp"
			interval = "1s"
			timeout  = "1s"
			check_restart { limit = 5 }
		}
	}`}.mustConvert(t).Groups[0].Tasks[0].Services[0]
	must.Eq(t, "g-t", service.Name)
	must.Eq(t, workload.CheckRestart{Limit: 5, Grace: time.Minute}, service.Checks[0].Restart)
	must.Eq(t, "80", service.Checks[0].Port)
}

func TestEveryProblemOfAJobIsListedAtOnce(t *testing.T) {
	_, _, err := extras{
		job:   "priority = 500\nmultiregion {}\nperiodic { cron = \"never\" }",
		group: "service {\nname = \"a\"\nport = \"missing\"\n}\ntask \"other\" {\ndriver = \"qemu\"\n}",
		task:  "kill_signal = \"SIGNO\"\nresources { memory = 1 }\nartifact { source = \"s3::x\" }",
	}.convert(t)
	for _, words := range []string{"priority", "multiregion", "cron", `no port "missing"`, "qemu", "SIGNO", "memory", "artifact"} {
		must.ErrorContains(t, err, words)
	}
}

func TestATasksOwnPortsAreMappedAndKeptApart(t *testing.T) {
	task := func(name string, to int) string {
		return fmt.Sprintf("task %q {\ndriver = \"docker\"\nconfig {\nimage = \"x\"\nport_map { http = %d }\n}\nresources {\nnetwork {\nport \"http\" {}\n}\n}\n}\n", name, to)
	}
	job := extras{group: task("a", 80) + task("b", 81)}.mustConvert(t)
	alloc := &workload.Allocation{Job: job, GroupName: "g"}
	for _, port := range job.Groups[0].Ports {
		alloc.Ports = append(alloc.Ports, workload.AssignedPort{Label: port.Label, To: port.To})
	}
	must.Eq(t, "[{{a_http 0 80 } false} {{http 0 81 } true}]", fmt.Sprint(alloc.PortsOf("b")))
}
