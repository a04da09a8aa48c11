//go:build linux

package provider

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

// A Method is a CSI call that changes something.
type Method string

// The methods that are recorded, checked, and open to trouble.
const (
	Create         Method = "CreateVolume"
	Delete         Method = "DeleteVolume"
	Attach         Method = "ControllerPublishVolume"
	Detach         Method = "ControllerUnpublishVolume"
	Expand         Method = "ControllerExpandVolume"
	Modify         Method = "ControllerModifyVolume"
	CreateSnapshot Method = "CreateSnapshot"
	Stage          Method = "NodeStageVolume"
	Unstage        Method = "NodeUnstageVolume"
	Mount          Method = "NodePublishVolume"
	Unmount        Method = "NodeUnpublishVolume"
	NodeExpand     Method = "NodeExpandVolume"
)

func (m Method) onNode() bool {
	return slices.Contains([]Method{Stage, Unstage, Mount, Unmount, NodeExpand}, m)
}

func (m Method) onController() bool {
	return slices.Contains([]Method{Create, Delete, Attach, Detach, Expand, Modify, CreateSnapshot}, m)
}

// A Call is one request about a volume.
type Call struct {
	Method Method
	Volume string
	// Node is the node that the call is about, and Via the one whose instance took it.
	Node, Via string
	Request   proto.Message
	// Ended is zero while the call is in flight.
	Began, Ended time.Time
	Code         codes.Code

	id string
}

// Trouble is how calls misbehave. Like a real provider's, a slow call goes on when its caller hangs up.
type Trouble struct {
	// Node, if set, spares the calls about other nodes.
	Node  string
	Delay time.Duration
	// Hold keeps calls in flight until the trouble is healed.
	Hold bool
	// Code, unless it is OK, is the answer.
	Code codes.Code
	// Anyway makes a call take effect first, although it is then held or fails.
	Anyway bool
	// Unready has a snapshot cut, but reported as not ready yet.
	Unready bool
}

type trouble struct {
	Trouble
	volume string
	method Method
	healed chan struct{}
}

// Inject troubles a method's calls about a volume, or about all if volume is
// empty, until heal is called. The latest trouble that matches a call wins.
func (p *Provider) Inject(volume string, method Method, how Trouble) (heal func()) {
	t := &trouble{Trouble: how, volume: volume, method: method, healed: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.troubles = append(p.troubles, t)
	return func() { p.heal(func(other *trouble) bool { return other == t }) }
}

// HealAll ends every trouble.
func (p *Provider) HealAll() { p.heal(func(*trouble) bool { return true }) }

func (p *Provider) heal(chosen func(*trouble) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.troubles {
		if chosen(t) {
			close(t.healed)
		}
	}
	p.troubles = slices.DeleteFunc(p.troubles, chosen)
}

func (p *Provider) troubleLocked(c *Call) *trouble {
	for _, t := range slices.Backward(p.troubles) {
		if t.method == c.Method && (t.volume == "" || t.volume == c.Volume) && (t.Node == "" || t.Node == c.Node) {
			return t
		}
	}
	return &trouble{}
}

func (p *Provider) stall(t *trouble) {
	if t.Hold {
		select {
		case <-t.healed:
		case <-p.ctx.Done():
		}
	}
	select {
	case <-time.After(t.Delay):
	case <-p.ctx.Done():
	}
}

// Calls returns the calls about a volume, oldest first and those in flight too.
// With methods, it returns only those.
func (p *Provider) Calls(volume string, methods ...Method) (calls []Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.calls {
		if c.Volume == volume && (len(methods) == 0 || slices.Contains(methods, c.Method)) {
			calls = append(calls, *c)
		}
	}
	return calls
}
