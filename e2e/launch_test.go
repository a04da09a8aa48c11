//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/fingerprint"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// runBatch submits a job with the blocks, whose task runs the script and has the others.
func (d discovery) runBatch(id, blocks, script, inTask string) string {
	d.t.Helper()
	file := filepath.Join(d.Dir, id+".nomad.hcl")
	d.Must(os.WriteFile(file, fmt.Appendf(nil, `job %q {
		%s
		task "task" {
			driver = "exec"
			config {
				command = "/bin/sh"
				args    = ["-ec", %q]
			}
			%s
		}
	}`, id, blocks, script, inTask), 0o600))
	return d.CLI("job", "run", file)
}

func TestJobsAreLaunchedByTheClockAndByDispatch(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a", "b"}})
	s := sdkAt(t, d.World, d.Server(), "")
	d.CLI("var", "put", "nomad/jobs/export", "word=secret")
	d.runBatch("export", "type = \"batch\"\nparameterized {\nmeta_required = [\"table\"]\nmeta_optional = [\"limit\"]\n}",
		`echo "$NOMAD_JOB_PARENT_ID $NOMAD_META_table [$${NOMAD_META_limit?}] $(cat /local/in/query /local/word)"`,
		"dispatch_payload {\nfile = \"in/query\"\n}\n"+templateBlock("local/word", `{{ with nomadVar "nomad/jobs/export" }}{{ .word }}{{ end }}`, ""))
	dispatched := withMeta(s.Jobs().Dispatch("export", map[string]string{"table": "${NOMAD_JOB_ID}"}, []byte("select "), "", nil))(t)
	must.Eq(t, "export ${NOMAD_JOB_ID} [] select secret\n", d.Output(d.AwaitAllocs(dispatched.DispatchedJobID, "complete", 1)[0].ID))
	child := withMeta(s.Jobs().Info(dispatched.DispatchedJobID, nil))(t)
	must.Eq(t, "export select ", *child.ParentID+" "+string(child.Payload))
	must.StrContains(t, d.CLI("job", "dispatch", "-meta", "table=a", "export"), "1 complete")
	must.Eq(t, 2, strings.Count(d.CLI("job", "status", "export"), "export/dispatch-"))

	said := d.runBatch("trim", "type = \"sysbatch\"\nperiodic {\ncrons = [\"*/2 * * * * * *\"]\nprohibit_overlap = true\n}", "echo trimmed", "")
	must.StrContains(t, said, "Next launch: 20")
	d.Until("two launches to end", func() bool { return withMeta(s.Jobs().Summary("trim", nil))(t).Children.Dead >= 2 })
	d.CLI("job", "stop", "trim")
	d.AwaitAllocs(withMeta(s.Jobs().PrefixList("trim/periodic-"))(t)[0].ID, "complete", 2)

	d.runBatch("manual", "type = \"batch\"\nperiodic {\ncron = \"0 0 31 2 *\"\n}", "true", "")
	must.StrContains(t, d.CLI("job", "periodic", "force", "manual"), "1 complete")
}

func TestAGroupIsScaledWithinItsBounds(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	s := sdkAt(t, d.World, d.Server(), "")
	d.runGroup("web", "scaling {\nmin = 1\nmax = 2\npolicy {\ncooldown = \"1m\"\n}\n}\n"+shellTask("task", "true", ""))
	first := d.running("web")
	must.StrContains(t, d.CLI("job", "scale", "web", "2"), "2 of 2 running")
	must.Eq(t, 2, withMeta(s.Jobs().ScaleStatus("web", nil))(t).TaskGroups["group"].Running)
	_, _, err := s.Jobs().Scale("web", "group", new(3), "", false, nil, nil)
	must.ErrorContains(t, err, "allows from 1 to 2")
	withMeta(s.Jobs().Scale("web", "group", new(1), "", false, nil, nil))(t)
	must.Eq(t, first.ID, d.running("web").ID)
	listed := withMeta(s.Scaling().ListPolicies(&nomad.QueryOptions{}))(t)
	must.Eq(t, "1m", withMeta(s.Scaling().GetPolicy(listed[0].ID, nil))(t).Policy["cooldown"])
}

func TestArtifactsAreCheckedUnpackedAndFetchedOnce(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	const script = "#!/bin/sh\necho unpacked\n"
	d.Must(files.WriteHeader(&tar.Header{Name: "bin/tool", Mode: 0o4700, Size: int64(len(script))}))
	value(files.Write([]byte(script)))(t)
	d.Must(files.Close())
	d.Must(zipped.Close())
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch fetches.Add(1); {
		case r.URL.Path == "/tool.tar.gz":
			_, _ = w.Write(archive.Bytes())
		case r.Header.Get("Authorization") == "Bearer a":
			fmt.Fprint(w, `{{ env "NOMAD_JOB_ID" }}`)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	tool := func(sum [32]byte) string {
		return fmt.Sprintf("artifact {\nsource = \"%s/tool.tar.gz\"\noptions {\nchecksum = \"sha256:%x\"\n}\n}\n", server.URL, sum)
	}
	d.runGroup("app", "restart {\ndelay = \"0s\"\n}\n"+shellTask("task", "/local/bin/tool; stat -c %a /local/bin/tool; cat /local/out; [ -e /local/ran ] || { touch /local/ran; exit 1; }",
		tool(sha256.Sum256(archive.Bytes()))+fmt.Sprintf(`artifact {
			source      = "%s/text"
			destination = "local/in.tpl"
			mode        = "file"
			headers { Authorization = "Bearer ${node.unique.name}" }
		}
		template {
			source      = "local/in.tpl"
			destination = "local/out"
		}`, server.URL)))
	d.awaitOutput(d.running("app"), "unpacked\n755\nappunpacked\n755\napp")
	must.Eq(t, 2, fetches.Load())

	d.runGroup("tampered", shellTask("task", "true", tool([32]byte{})))
	d.awaitEvent("tampered", "Checksums did not match")
	d.runGroup("refused", shellTask("task", "true", fmt.Sprintf("artifact {\nsource = \"%s/text\"\n}", server.URL)))
	d.awaitEvent("refused", "403")
}

func TestOtherTasksAreKeptOffAReservedCore(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	cores := fingerprint.Cores()
	if len(cores) < 2 {
		testenv.Skip(t, "needs two processors")
	}
	const script = "echo $$ > /local/pid; echo $NOMAD_CPU_CORES"
	allowed := func(job string) string {
		return d.inTask(d.running(job), "until [ -s /local/pid ]; do :; done; grep Cpus_allowed_list /proc/$(cat /local/pid)/status | cut -f2")
	}
	d.runGroup("early", shellTask("task", script, ""))
	all, last := allowed("early"), fmt.Sprintln(cores[len(cores)-1])
	d.runGroup("db", shellTask("task", script, "resources {\ncores = 1\n}"))
	d.awaitOutput(d.running("db"), last)
	must.Eq(t, last, allowed("db"))
	d.runGroup("late", shellTask("task", script, ""))
	must.NotEq(t, all, allowed("early"))
	must.Eq(t, allowed("early"), allowed("late"))
	d.restartAgent(d.A)
	d.StopJob("db")
	d.AwaitAllocs("db", "complete", 1)
	d.Await("the core to be given back", func() error { return same(all+all, allowed("early")+allowed("late")) })
}

func TestATaskCanOpenItsDeviceAndNoOther(t *testing.T) {
	testenv.RequireRoot(t)
	folder := t.TempDir()
	for _, name := range []string{"one", "two"} { // each is /dev/zero, for root alone
		must.NoError(t, unix.Mknod(filepath.Join(folder, name), unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5))))
	}
	const device = "device %[2]q {\ntype = \"sensor\"\npaths = [\"%[1]s/%[2]s\"]\nvariable = \"SENSORS\"\n}\n"
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}, ClientConfig: fmt.Sprintf(device, folder, "one") + fmt.Sprintf(device, folder, "two")})
	script := fmt.Sprintf("true < %[1]s/$SENSORS && echo $SENSORS %[1]s/*", folder)
	for _, id := range []string{"one", "two"} {
		d.runGroup(id, shellTask("task", script, "env { SENSORS = \"all\" }\nresources {\ndevice \"sensor\" {}\n}"))
		d.awaitOutput(d.running(id), fmt.Sprintln(id, filepath.Join(folder, id)))
	}
}
