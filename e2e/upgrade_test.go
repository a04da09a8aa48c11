//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/pin"
	"github.com/pannier-io/pannier/state"
)

// A recording is a folder of testdata: a cluster of one server and two clients, as a power cut left it.
const (
	foldersFile = "folders.tar.gz"
	backupFile  = "backup.snap"
	factsFile   = "facts.json"
	// sealKeyFile is in the sealed recordings only.
	sealKeyFile = "secrets.key"
	// keysFile is where a server keeps the keys of single secrets, from format 2 on.
	keysFile = "keys.json"

	recordedToken = "00000000-0000-4000-8000-000000000001"
	// lastStep is the volume whose claim has only to be freed.
	lastStep = "controller-detached"
)

// eras prefix the names of all that is stored twice: in the Raft snapshot, and in the log after it.
var eras = []string{"snapshot-", "log-"}

// facts are what the recording version said of its cluster.
type facts struct {
	Disks map[string]provider.Disk
	// Tokens holds each era's client token's secret.
	Tokens  map[string]string
	Replies any
}

func recordingWorld(t *testing.T, recording string) *harness.World {
	options := harness.Options{Config: func(*cluster.Host) string { return aclsOnLoopback }}
	if key := keyOf(t, recording); key != "" {
		options.ServerConfig = fmt.Sprintf("secrets_key_file = %q", key)
	}
	w := harness.New(t, options)
	w.Access.Token = recordedToken
	return w
}

// keyOf returns the path of the recording's secrets key, if it has one.
func keyOf(t *testing.T, recording string) string {
	key, err := os.ReadFile(filepath.Join(recording, sealKeyFile))
	if os.IsNotExist(err) {
		return ""
	}
	must.NoError(t, err)
	private := filepath.Join(t.TempDir(), sealKeyFile)
	must.NoError(t, os.WriteFile(private, key, 0o600))
	return private
}

func startClients(w *harness.World) {
	for _, h := range []*cluster.Host{w.A, w.B} {
		w.Must(h.PowerOn())
		w.Must(h.AwaitStatus(w.Ctx, "ready"))
	}
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 2))
}

// inventory returns, as JSON values, what the API says of the objects that are at rest.
func inventory(w *harness.World, tokens map[string]string) (replies any) {
	all := map[string]any{}
	for _, era := range eras {
		note := func(name string) func(any, api.Meta, error) {
			return func(reply any, _ api.Meta, err error) {
				w.Must(err)
				all[era+name] = reply
			}
		}
		c, q := w.API(), api.Query{}
		note("namespace")(c.NamespaceNamed(w.Ctx, era+"team", q))
		note("policy")(c.ACLPolicy(w.Ctx, era+"readers", q))
		note("class")(c.VolumeClass(w.Ctx, era+"class", q))
		note("job")(c.Job(w.Ctx, era+"taken", q))
		snapshots, err := c.In(era+"team").Snapshots(w.Ctx, api.SnapshotFilter{VolumeID: era + "idle"}, q)
		note("snapshots")(snapshots, api.Meta{}, err)

		bearer, err := api.NewClient(api.Config{Address: c.Address(), Token: tokens[era]})
		w.Must(err)
		note("token")(bearer.ACLToken(w.Ctx, "self", q))
		note("volume")(bearer.In(era+"team").Volume(w.Ctx, era+"idle", q))
		bearer.Close()
	}
	text, err := json.Marshal(all)
	w.Must(err)
	w.Must(json.Unmarshal(text, &replies))
	return replies
}

// checkKept fails for each value of was that is gone or different. Fields may have been added.
func checkKept(t *testing.T, path string, was, is any) {
	switch was := was.(type) {
	case map[string]any:
		is, _ := is.(map[string]any)
		for key, value := range was {
			switch {
			case strings.HasSuffix(path, "job") && (key == "Status" || key == "Stable"): // those follow the allocations
			case key == "Stagger" || key == "ProgressDeadline": // no recording stores them, so replies show the present defaults
			default:
				checkKept(t, path+"."+key, value, is[key])
			}
		}
	case []any:
		is, _ := is.([]any)
		must.Len(t, len(was), is, must.Sprint(path))
		for i := range was {
			checkKept(t, fmt.Sprint(path, ".", i), was[i], is[i])
		}
	default:
		test.Eq(t, was, is, test.Sprint(path))
	}
}

func TestEveryStoredFormatOpens(t *testing.T) {
	if pin.Recording() {
		recordFormat(t)
	}
	t.Parallel()
	for format := 1; format <= state.Format; format++ {
		for _, variant := range []string{"plain", "sealed"} {
			recording := recordingDir(format, variant)
			t.Run(fmt.Sprint(format, "/", variant, "/folders"), func(t *testing.T) { testRecording(t, format, recording, false) })
			t.Run(fmt.Sprint(format, "/", variant, "/backup"), func(t *testing.T) { testRecording(t, format, recording, true) })
		}
	}
}

func recordingDir(format int, variant string) string {
	return filepath.Join("testdata", fmt.Sprint("format-", format), variant)
}

func testRecording(t *testing.T, format int, recording string, fromBackup bool) {
	t.Parallel()
	var recorded facts
	text, err := os.ReadFile(filepath.Join(recording, factsFile))
	must.NoError(t, err)
	must.NoError(t, json.Unmarshal(text, &recorded))

	w := recordingWorld(t, recording)
	unpack(t, filepath.Join(recording, foldersFile), w.Dir)
	w.Provider.Recall(recorded.Disks)
	if fromBackup {
		must.Eq(t, fmt.Sprint(format), strings.TrimSpace(w.CLI("operator", "snapshot", "inspect", "-t", "{{.Format}}", filepath.Join(recording, backupFile))))
		// A sealed backup has to open with its key file alone.
		exported := filepath.Join(t.TempDir(), keysFile)
		keys, err := os.ReadFile(filepath.Join(w.Servers[0].Dir, "server", keysFile))
		w.Must(os.RemoveAll(w.Servers[0].Dir))
		foundCluster(w)
		if err == nil && keyOf(t, recording) == "" {
			w.Must(os.WriteFile(exported, keys, 0o600))
			w.CLI("operator", "keys", "import", exported)
		}
		w.CLI("operator", "snapshot", "restore", filepath.Join(recording, backupFile))
		w.Access.Token = recordedToken
	} else {
		w.Must(w.Servers[0].PowerOn())
		w.Leader()
	}

	// Only the last step can be taken without a node.
	w.AwaitFree(lastStep)
	awaitStoppedClaims(w, eras...)
	if format >= 2 {
		checkStoredFeatures(t, w)
	}

	began := time.Now()
	startClients(w)
	for _, era := range eras {
		checkReleasesFinish(t, w, era, began)
	}
	must.SliceEmpty(t, w.Provider.Calls(lastStep))
	checkKept(t, "reply", recorded.Replies, inventory(w, recorded.Tokens))
	if format >= 2 {
		checkFormat2(t, w)
	} else {
		w.Until("the secrets to leave the server's disk", func() bool { return len(filesWithSecret(w)) == 0 })
	}
}

func awaitStoppedClaims(w *harness.World, eras ...string) {
	for _, era := range eras {
		for _, step := range []string{"taken", "unpublishing", "node-detached"} {
			w.AwaitClaim(era+step, "a", step)
		}
		w.AwaitClaim(era+"unpublishing", "b", "waiting")
	}
}

func checkReleasesFinish(t *testing.T, w *harness.World, era string, began time.Time) {
	w.AwaitFree(era + "node-detached")
	detaches := w.Provider.Calls(era+"node-detached", upAndDown...)
	must.Eq(t, []string{on(provider.Detach, "a")}, transcript(detaches))
	must.Eq(t, harness.Secret, detaches[0].Request.(*csi.ControllerUnpublishVolumeRequest).GetSecrets()["password"])

	// The node undoes what its own file lists, and only then does the waiter get the volume.
	w.AwaitWriter(era+"unpublishing", "b", began)
	calls := transcript(w.Provider.Calls(era+"unpublishing", upAndDown...))
	must.Eq(t, []string{
		on(provider.Unmount, "a"), on(provider.Unstage, "a"), on(provider.Detach, "a"),
		on(provider.Attach, "b"), on(provider.Stage, "b"), on(provider.Mount, "b"),
	}, slices.Compact(calls))

	// The world's last checks stop this writer, and see its claim released.
	w.AwaitWriter(era+"taken", "a", began)
}
