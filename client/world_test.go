package client

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"
	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const pluginID = "fake"

// world is a machine, its plugin and its server, under one lock and with one journal.
type world struct {
	watch.Monitor
	t      *testing.T
	config Config
	client *Client
	server *fakeServer
	serial uint64

	// journal has the starts and exits of tasks, and the plugin's calls.
	journal []string

	runs         map[string]*fakeRun
	prepareError error
	// stubborn tasks ignore the kill signal.
	stubborn map[string]bool

	plugins    sync.WaitGroup
	killSocket func()
	mounted    map[string]mounts.Presence
	// answers are what mounts say to a probe, and nextAnswer what any says to the next one only. asked counts the probes.
	answers    map[string]error
	nextAnswer error
	asked      int
	stagedAt   map[string]string
	size       int64
	inFlight   map[string]int
	// These go by a call's line in the journal.
	requests map[string]any
	held     map[string]bool
	failing  map[string]error
	// A mute plugin task never listens, and one that lies answers without acting.
	pluginIsMute, pluginLies bool
	// holdsLaunches leaves each launch unanswered, though its task runs.
	holdsLaunches bool
	// pluginStats makes it look at a path before it unmounts that.
	pluginStats bool
}

// start returns a world whose client is running, with a healthy plugin on a socket.
func start(t *testing.T) *world {
	w := newWorld(t)
	w.startWithSocketPlugin()
	return w
}

func (w *world) startWithSocketPlugin() {
	w.config.Plugins = []SocketPlugin{{ID: pluginID, Type: structs.PluginMonolith, Socket: filepath.Join(testenv.ShortDir(w.t), "csi.sock")}}
	w.startSocket()
	w.startAgent()
	w.until("a healthy plugin", func() bool { return w.server.instance(structs.PluginNode).Healthy && w.server.session != nil })
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{
		t: t, runs: map[string]*fakeRun{}, stubborn: map[string]bool{}, killSocket: func() {},
		mounted: map[string]mounts.Presence{}, answers: map[string]error{}, stagedAt: map[string]string{}, size: 100,
		inFlight: map[string]int{}, requests: map[string]any{}, held: map[string]bool{}, failing: map[string]error{},
	}
	w.server = newFakeServer(t, &w.Monitor)
	dir := testenv.ShortDir(t)
	w.config = Config{
		StateDir: filepath.Join(dir, "client"), AllocDir: filepath.Join(dir, "alloc"), Servers: []string{w.server.address},
		Node:    structs.NodeInfo{Name: "a", Address: "127.0.0.1"},
		Drivers: map[string]drivers.Driver{workload.DriverExec: fakeDriver{w, true}, workload.DriverRawExec: fakeDriver{w, false}},
		Logger:  hclog.New(&hclog.LoggerOptions{Output: t.Output(), Level: hclog.Info}),
		look: func(path string) (mounts.Presence, error) {
			w.Lock()
			defer w.Unlock()
			return w.mounted[path], nil
		},
		ask: w.ask, detach: w.detach, flush: w.flush,
	}
	t.Cleanup(func() {
		w.stopAgent()
		w.powerCut()
		w.killSocket()
		w.plugins.Wait()
	})
	return w
}

func (w *world) ask(path string, _ *mountinfo.Info) (answer error) {
	w.Change(func() {
		if answer = cmp.Or(w.nextAnswer, w.answers[path]); w.mounted[path] == mounts.Absent {
			answer = policy.ErrNotMounted
		}
		w.nextAnswer = nil
		w.asked++
	})
	return answer
}

func (w *world) unmountLocked(path string) {
	delete(w.mounted, path)
	delete(w.answers, path)
}

// detach is an unmount that no plugin makes. The journal has it as "detach staging" or "detach per-alloc".
func (w *world) detach(path string) (err error) {
	line := "detach " + filepath.Base(filepath.Join(path, "../../.."))
	w.Change(func() {
		if w.mounted[path] == mounts.Absent {
			return
		}
		for _, run := range w.runs {
			if run.runningLocked() && strings.Contains(path, "/per-alloc/"+run.spec.AllocID+"/") {
				w.t.Errorf("%s was unmounted under %s", path, run.name)
			}
		}
		w.journal = append(w.journal, line)
		if err = w.failing[line]; err == nil {
			w.unmountLocked(path)
		}
	})
	return err
}

func (w *world) startSocket() { w.killSocket = w.servePlugin(w.config.Plugins[0].Socket) }

func (w *world) startAgent() {
	var err error
	w.client, err = New(w.config)
	must.NoError(w.t, err)
}

func (w *world) stopAgent() {
	if w.client != nil {
		must.NoError(w.t, w.client.Shutdown())
	}
}

// powerCut ends every task and mount. Stop the agent first.
func (w *world) powerCut() {
	w.Change(func() {
		for _, run := range w.runs {
			run.endLocked(drivers.Exit{Code: -1, Lost: true})
		}
		clear(w.mounted)
	})
}

// until waits for a condition, which runs under the lock.
func (w *world) until(what string, condition func() bool) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if w.Await(ctx, condition) != nil {
		w.Lock()
		defer w.Unlock()
		w.t.Fatalf("gave up waiting for %s\njournal: %q\nupdates: %+v", what, w.journal, w.server.updates)
	}
}

func (w *world) countLocked(line string) (n int) {
	for _, entry := range w.journal {
		if entry == line {
			n++
		}
	}
	return n
}

func (w *world) awaitLine(line string, count int) {
	w.t.Helper()
	w.until(line, func() bool { return w.countLocked(line) >= count })
}

// expect checks the journal since the last check.
func (w *world) expect(lines ...string) {
	w.t.Helper()
	w.until(strings.Join(lines, ", "), func() bool { return len(w.journal) >= len(lines) })
	must.Eq(w.t, strings.Join(lines, "\n"), strings.Join(w.takeJournal(), "\n"))
}

func (w *world) takeJournal() (lines []string) {
	w.Change(func() { lines, w.journal = w.journal, nil })
	return lines
}

func (w *world) awaitStatus(id structs.AllocID, status workload.ClientStatus) (update workload.AllocUpdate) {
	w.t.Helper()
	w.until(string(id)+" to be "+string(status), func() bool {
		update = w.server.updates[id]
		return update.Status == status
	})
	return update
}

func (w *world) awaitEvent(id structs.AllocID, words string) (state workload.TaskState) {
	w.t.Helper()
	w.until("an event that says "+words, func() bool {
		for _, state = range w.server.updates[id].Tasks {
			if slices.ContainsFunc(state.Events, func(e workload.TaskEvent) bool { return strings.Contains(e.Message, words) }) {
				return true
			}
		}
		return false
	})
	return state
}

// awaitClaim waits for the allocation's claim on the volume, which is nil once released, to meet a condition.
func (w *world) awaitClaim(id structs.AllocID, volume string, meets func(*structs.Claim) bool) (claim *structs.Claim) {
	w.t.Helper()
	w.until("the claim of "+string(id), func() bool {
		if claim = nil; w.server.claims[claimKey(id, volume)] != nil {
			claim = w.server.claims[claimKey(id, volume)].Claim
		}
		return meets(claim)
	})
	return claim
}

func released(c *structs.Claim) bool  { return c == nil }
func isMounted(c *structs.Claim) bool { return c != nil && c.Mounted && c.Failure == nil }
func hasFailed(c *structs.Claim) bool { return c != nil && c.Failure != nil }

// tell changes the node's work, and waits for the node to have heard unless the server is silent or the agent down.
func (w *world) tell(change func()) {
	w.t.Helper()
	var version int
	w.Change(func() {
		change()
		w.server.version++
		version = w.server.version
	})
	w.until("a sync", func() bool { return w.server.silent || w.server.syncedVersion >= version })
}

func (w *world) setSilent(silent bool) { w.Change(func() { w.server.silent = silent }) }

func (w *world) run(name string) (found *fakeRun) {
	w.t.Helper()
	w.until(name+" to run", func() bool {
		for _, found = range w.runs {
			if found.name == name && found.runningLocked() {
				return true
			}
		}
		return false
	})
	return found
}

func (w *world) exit(name string, code int) {
	w.t.Helper()
	run := w.run(name)
	w.Change(func() { run.endLocked(drivers.Exit{Code: code}) })
}

func newTask(name string) *workload.Task {
	return &workload.Task{
		Name: name, Driver: workload.DriverExec, KillTimeout: time.Second,
		Restart: workload.RestartPolicy{Interval: time.Hour, Mode: workload.RestartFail},
	}
}

// service has the task "main", which mounts each of the volumes.
func service(id structs.AllocID, volumes ...string) *workload.Allocation {
	task := newTask("main")
	group := &workload.Group{Name: "group", Tasks: []*workload.Task{task}}
	for _, volume := range volumes {
		group.Volumes = append(group.Volumes, &workload.VolumeRequest{
			Name: volume, Type: workload.VolumeCSI, Source: volume,
			Capability: structs.Capability{AccessMode: structs.MultiNodeMultiWriter, AttachmentMode: structs.FileSystem},
		})
		task.Mounts = append(task.Mounts, workload.VolumeMount{Volume: volume, Destination: "/" + volume})
	}
	job := &workload.Job{Namespace: "default", ID: string(id), Name: string(id), Type: workload.JobService, Groups: []*workload.Group{group}}
	return &workload.Allocation{ID: id, Namespace: job.Namespace, JobID: job.ID, GroupName: group.Name, Job: job, Status: workload.AllocPending}
}

func mainOf(alloc *workload.Allocation) *workload.Task { return alloc.Group().Tasks[0] }

func claimKey(id structs.AllocID, volume string) structs.ClaimKey {
	return structs.ClaimKey{Volume: structs.VolumeKey{Namespace: "default", ID: volume}, Alloc: id}
}

// place gives the node an allocation whose claims are ready.
func (w *world) place(alloc *workload.Allocation) {
	w.t.Helper()
	w.tell(func() {
		w.addLocked(alloc)
		w.server.changeClaims(alloc.ID, ready)
	})
}

// addLocked adds an allocation whose claims wait.
func (w *world) addLocked(alloc *workload.Allocation) {
	w.serial++
	alloc = new(*alloc)
	alloc.CreateIndex = w.serial
	w.server.allocs[alloc.ID] = alloc
	for _, block := range alloc.Group().Volumes {
		if block.Type != workload.VolumeCSI {
			continue
		}
		claim := &structs.Claim{
			Volume: structs.VolumeKey{Namespace: alloc.Namespace, ID: block.Source}, Alloc: alloc.ID, Block: block.Name,
			Plugin: pluginID, ExternalID: strings.TrimPrefix(alloc.Namespace+"-"+block.Source, "default-"),
			Access: block.Access(), State: structs.ClaimWaiting,
		}
		w.server.claims[claim.Key()] = &wire.ClaimOrder{
			Claim: claim, Secrets: structs.Secrets{"password": "swordfish"}, MountOptions: block.MountOptions,
			Context: map[string]string{"pool": "p"}, PublishContext: map[string]string{"device": "/dev/x"},
		}
	}
}

func ready(c *structs.Claim) *structs.Claim {
	next := *c
	next.State, next.Ready, next.Granted = structs.ClaimTaken, true, true
	return &next
}

func (w *world) stop(id structs.AllocID) {
	w.t.Helper()
	w.tell(func() { w.stopLocked(id) })
}

func (w *world) stopLocked(id structs.AllocID) {
	w.server.allocs[id].Stopped = true
	w.server.changeClaims(id, func(c *structs.Claim) *structs.Claim { return c.Release(false, time.Now()) })
}

// forceLocked is what the servers do to the allocation of a node that they have fenced.
func (w *world) forceLocked(id structs.AllocID) {
	delete(w.server.allocs, id)
	w.server.changeClaims(id, func(*structs.Claim) *structs.Claim { return nil })
}
