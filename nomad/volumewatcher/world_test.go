package volumewatcher

import (
	"container/heap"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	plugin      structs.PluginID = structs.DiskPlugin // another provider has the ID, unless the nodes offer their disks
	callTimeout                  = 10 * time.Second
	maxWait                      = 40 * time.Second
	downAfter                    = 4 * time.Second // from a node's last heartbeat until it is down
	lease                        = 5 * time.Second
	killTimeout                  = time.Second
)

var startOfTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world is a cluster on one goroutine and a fake clock. The state, the watcher
// with its workers, the scheduler's planner, and the nodes' mount policy and call gates are the
// real ones. Raft, the network, the tasks, the kernels and the plugins are models.
//
// All that happens is an event in one queue, and all chance comes from one
// seed. The design's promises are checked after every event.
type world struct {
	t        testing.TB
	seed     uint64
	rng      *rand.Rand
	now      time.Time
	settings structs.StorageSettings
	// faultRate is the chance that a message or a call goes wrong.
	faultRate float64

	events   eventQueue
	posted   int
	running  *routine
	routines []*routine

	// startsOld is true for a cluster that stays in format 1 until it is upgraded.
	startsOld bool
	store     *state.Store
	log       [][]byte
	restored  bool
	leader    *leader // nil during an election
	leaders   []*leader
	voters    int
	// refuse, if set, makes a leader fail to commit the commands that it picks.
	refuse   func(state.Command) bool
	provider *provider
	nodes    []*node
	jobs     []structs.JobKey
	planning bool

	// witnesses is true if the nodes have that feature. blocked holds the pairs of which the first cannot call the second.
	witnesses bool
	blocked   map[[2]*node]bool
	// detached holds the claims whose fence was the detach alone.
	detached map[structs.ClaimKey]bool

	// outOfBand is true once a test has changed the provider behind the cluster's back.
	outOfBand bool
	// deletionsCut has the disks that were deregistered by force before the outcome of their deletion was known.
	deletionsCut []string
	touched      bool // something that the promises depend on has changed
	// forced holds the claims that were released, or abandoned, without their node's word.
	forced map[structs.ClaimKey]bool
	// random is true in a history that a seed draws, where requests race the workers' steps.
	random     bool
	reached    map[milestone]bool
	driftFound map[structs.VolumeKey]bool
	// folders is nil unless the nodes keep the volumes on their own disks.
	folders *folders
	accidents
	swaps
	backingUp
	copying
	moving
	trace []string
}

// newWorld starts nodes a, b and c. All run the node plugin; c, then b, run controllers.
func newWorld(t testing.TB, seed uint64, options ...func(*world)) *world {
	w := &world{t: t, seed: seed, rng: rand.New(rand.NewPCG(seed, 0)), now: startOfTime, store: state.NewStore(), voters: 3, accidents: newAccidents(), swaps: newSwaps()}
	w.settings = structs.DefaultStorageSettings()
	w.settings.Defaults.CallTimeout, w.settings.Defaults.MaxWaitForUnmount = callTimeout, maxWait
	w.provider, w.forced = newProvider(w), map[structs.ClaimKey]bool{}
	w.detached = map[structs.ClaimKey]bool{}
	w.reached, w.driftFound = map[milestone]bool{}, map[structs.VolumeKey]bool{}
	for _, name := range []string{"a", "b", "c"} {
		w.addNode(name).controller = name != "a"
	}
	for _, option := range options {
		option(w)
	}
	// A clean-up would keep every history in memory until the last has been played.
	if !w.random {
		t.Cleanup(w.stop)
	}
	if w.elect(); !w.startsOld {
		w.upgrade()
	}
	for _, n := range slices.Backward(w.nodes) {
		n.powerOn()
		w.pass(100 * time.Millisecond)
	}
	return w
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%9.3f ", w.now.Sub(startOfTime).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	tail := w.trace[max(0, len(w.trace)-150):]
	w.t.Fatalf("%s\n\nseed %d (make sim SEED=%[2]d): %s", strings.Join(tail, "\n"), w.seed, fmt.Sprintf(format, args...))
}

func (w *world) chance(p float64) bool { return w.rng.Float64() < p }

func (w *world) within(limit time.Duration) time.Duration {
	return time.Duration(1 + w.rng.Int64N(int64(limit)))
}

// lag is the time that a message takes.
func (w *world) lag() time.Duration {
	if w.chance(w.faultRate / 2) {
		return w.within(time.Second)
	}
	return w.within(5 * time.Millisecond)
}

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }

type event struct {
	at    time.Time
	order int
	run   func()
}

type eventQueue []event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(event)) }

func (q eventQueue) Less(i, j int) bool {
	return q[i].at.Before(q[j].at) || q[i].at.Equal(q[j].at) && q[i].order < q[j].order
}

func (q *eventQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (w *world) after(d time.Duration, run func()) {
	w.posted++
	heap.Push(&w.events, event{w.now.Add(max(d, 0)), w.posted, run})
}

// pass lets time go by.
func (w *world) pass(d time.Duration) { w.passUntil(d, func() bool { return false }) }

// passUntil lets time go by until the condition holds, and reports whether it did within the limit.
func (w *world) passUntil(limit time.Duration, done func() bool) bool {
	end := w.now.Add(limit)
	for !done() {
		w.resumeRoutines()
		if w.touched {
			w.touched = false
			w.checkPromises()
		}
		if len(w.events) == 0 || w.events[0].at.After(end) {
			w.now = end
			return done()
		}
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
	}
	return true
}

// routine is a goroutine of the watcher, or of a node's mount policy. Only one runs at a time, and only when the world resumes it.
type routine struct {
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	ready  func() bool
	ended  bool
	onNode bool
}

func (w *world) spawn(f func()) *routine {
	r := &routine{ready: func() bool { return true }}
	r.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		r.yield = yield
		f()
	})
	w.routines = append(w.routines, r)
	return r
}

// workers returns the watcher's routines.
func (w *world) workers() []*routine {
	return slices.DeleteFunc(slices.Clone(w.routines), func(r *routine) bool { return r.onNode })
}

// block suspends the running routine until the condition holds.
func (w *world) block(ready func() bool) {
	w.running.ready = ready
	w.running.yield(struct{}{})
}

func (w *world) resumeRoutines() {
	for again := true; again; {
		again = false
		for i := 0; i < len(w.routines); i++ {
			if r := w.routines[i]; r.ready() {
				w.running, again = r, true
				_, alive := r.resume()
				r.ended = !alive
			}
		}
		w.routines = slices.DeleteFunc(w.routines, func(r *routine) bool { return r.ended })
	}
}

// stop ends every routine, as the end of a term does.
func (w *world) stop() {
	for _, l := range w.leaders {
		l.cancel()
	}
	for _, n := range w.nodes {
		n.killAgent()
	}
	w.resumeRoutines()
	if len(w.routines) > 0 && !w.t.Failed() {
		w.t.Errorf("%d routines outlived their term or their agent", len(w.routines))
	}
}
