//go:build linux

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// recordFormat writes the recordings of the present format, and leaves those of older ones alone.
func recordFormat(t *testing.T) {
	for _, variant := range []string{"plain", "sealed"} {
		t.Run("record/"+variant, func(t *testing.T) {
			recording := recordingDir(state.Format, variant)
			must.NoError(t, os.MkdirAll(recording, 0o755))
			if variant == "sealed" {
				must.NoError(t, os.WriteFile(filepath.Join(recording, sealKeyFile), []byte(rand.Text()+rand.Text()+"\n"), 0o644))
			}
			record(t, recording)
		})
	}
}

func record(t *testing.T, recording string) {
	w := recordingWorld(t, recording)
	// Hosts inherit their name from this thread, which ends with the test.
	runtime.LockOSThread()
	w.Must(syscall.Unshare(syscall.CLONE_NEWUTS))
	w.Must(syscall.Sethostname([]byte("example")))

	w.Must(w.Servers[0].PowerOn())
	_, err := w.Leader().API().BootstrapACL(w.Ctx, recordedToken)
	w.Must(err)
	startClients(w)
	recorded := facts{Tokens: map[string]string{}}
	var proceed func()
	for i, era := range eras {
		if i > 0 { // a restore is the one way to ask for a Raft snapshot
			restoreWithADeletion(w)
			// A node does not wait to store an unmount. The mounts that follow take this one to its disk.
			proceed = stopBefore(w, lastStep, provider.Detach, "node-detached")
		}
		recorded.Tokens[era] = populate(w, era)
		stopClaims(w, era)
	}
	awaitStoppedClaims(w, eras...)
	recorded.Replies = inventory(w, recorded.Tokens)

	server, thaw := freezeAtLastStep(t, w, keyOf(t, recording), proceed)
	defer thaw()
	w.PowerOff(w.A)
	w.PowerOff(w.B)
	backup, err := server.SaveBackup(w.Ctx)
	w.Must(err)
	w.Must(os.WriteFile(filepath.Join(recording, backupFile), backup.Data, 0o644))
	pack(t, filepath.Join(recording, foldersFile), w.Dir, "s1", "a", "b", "storage")

	recorded.Disks = w.Provider.Disks()
	text, err := json.MarshalIndent(recorded, "", " ")
	w.Must(err)
	w.Must(os.WriteFile(filepath.Join(recording, factsFile), append(text, '\n'), 0o644))
}

// populate makes one of each object that is at rest, and returns the token's secret.
func populate(w *harness.World, era string) string {
	c, team := w.API(), era+"team"
	w.Must(c.ApplyNamespace(w.Ctx, &api.Namespace{Name: team, Description: "A team", Meta: map[string]string{"floor": "2"}}))
	_, err := c.ApplyACLPolicy(w.Ctx, &api.ACLPolicy{
		Name: era + "readers", Description: "May look",
		Rules: "namespace \"" + team + "\" {\n  policy = \"read\"\n}\nplugin {\n  policy = \"read\"\n}\n",
	})
	w.Must(err)
	token, err := c.CreateACLToken(w.Ctx, &api.ACLToken{Name: era + "reader", Type: "client", Policies: []string{era + "readers"}})
	w.Must(err)
	_, err = c.ApplyVolumeClass(w.Ctx, &api.VolumeClassSpec{
		Name: era + "class", PluginID: harness.PluginID, Parameters: map[string]string{"kind": "directory"},
		Secrets: map[string]string{"password": harness.Secret}, MountOptions: &api.CSIMountOptions{MountFlags: []string{"noatime"}},
	})
	w.Must(err)

	spec := harness.Spec(era+"idle", harness.SingleWriter, harness.MultiReader)
	spec.Namespace, spec.Class, spec.RequestedCapacityMax = team, era+"class", 16<<20
	w.Create(spec)
	_, err = c.In(team).CreateSnapshot(w.Ctx, &api.Snapshot{Name: era + "nightly", SourceVolumeID: spec.ID, RequestID: recordedRequest})
	w.Must(err)
	forgetProvisionedDisk(w, era)
	return token.SecretID
}

// stopClaims leaves a claim at each step that can wait. The volumes are named for the steps.
func stopClaims(w *harness.World, era string) {
	startWriter(w, era+"taken")
	stopBefore(w, era+"node-detached", provider.Detach, "node-detached")
	stopBefore(w, era+"unpublishing", provider.Unmount, "unpublishing")
	w.Run(harness.Writer(era+"waiting", era+"unpublishing").On("b"))
	awaitStoppedClaims(w, era)
}

func startWriter(w *harness.World, volume string) {
	job := harness.Writer(volume, volume).On("a")
	job.Meta = map[string]string{"owner": "storage"}
	job.Spreads = []*api.Spread{{Attribute: "${node.datacenter}", SpreadTarget: []*api.SpreadTarget{{Value: "dc1", Percent: 100}}}}
	job.Group.RestartPolicy = &api.RestartPolicy{Attempts: new(3), Delay: new(10 * time.Millisecond), Mode: new("delay")}
	w.Create(harness.Spec(volume))
	w.Run(job)
	w.AwaitWriter(volume, "a", ever)
}

// stopBefore starts a release, and fails it at one call until proceed is called.
func stopBefore(w *harness.World, volume string, method provider.Method, step string) (proceed func()) {
	startWriter(w, volume)
	proceed = w.Provider.Inject(volume, method, fails)
	w.StopJob(volume)
	w.AwaitCalls(volume, method, 1)
	w.AwaitClaim(volume, "a", step)
	return proceed
}

// freezeAtLastStep catches a claim between its last two entries, where no plugin
// can hold it. The server moves into this process, and applies nothing more until thaw.
func freezeAtLastStep(t *testing.T, w *harness.World, key string, proceed func()) (server *nomad.Server, thaw func()) {
	host, config := w.Servers[0], nomad.DefaultConfig()
	w.Must(host.StopAgent(w.Ctx, syscall.SIGTERM))
	config.Name, config.BindAddr, config.BootstrapExpect = host.Name, host.RPCAddress(), 1
	config.DataDir, config.SecretsKeyFile = filepath.Join(host.Dir, "server"), key
	server, err := nomad.New(config)
	w.Must(err)

	frozen, thawed := make(chan struct{}, 1), make(chan struct{})
	server.Cluster().Subscribe(func(*state.Changes) {
		for claim := range server.Cluster().Snapshot().Claims(structs.VolumeKey{Namespace: "default", ID: lastStep}) {
			if claim.State == structs.ClaimControllerDetached {
				select {
				case frozen <- struct{}{}:
				default:
				}
				<-thawed
			}
		}
	})
	proceed()
	select {
	case <-frozen:
	case <-time.After(cluster.Timeout):
		t.Fatal("the claim did not reach its last step")
	}
	return server, func() {
		close(thawed)
		w.Must(server.Shutdown())
	}
}
