//go:build linux

package provider

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pannier-io/pannier/plugins/local"
)

// Features take abilities away from the provider. The zero value has them all.
type Features struct {
	NoController, NoAttach, NoStage, NoSnapshots bool
	// Driver, if set, is the name that the plugin gives in place of the built-in one's.
	Driver string
	// OfflineExpansion lets a volume grow only while it is detached.
	OfflineExpansion bool
	// Topology returns a node's segments. It may be nil.
	Topology func(node string) map[string]string
	// MaxVolumes is each node's attach limit, if not zero.
	MaxVolumes int64
	// HostPath returns where a path in a node's call really is. It may be nil.
	HostPath func(node, path string) string
}

// A Provider is the storage behind one plugin ID.
type Provider struct {
	dir      string
	features Features
	log      io.Writer
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu        sync.Mutex
	instances map[string]*instance // by node
	disks     map[string]*disk     // by ID
	troubles  []*trouble
	calls     []*Call
	faults    []string
	fenced    map[string]bool // by node
}

// An instance is the plugin on one node.
type instance struct {
	node    string
	backend *grpc.ClientConn
	front   *grpc.Server // nil while it is stopped
}

// New returns a provider that keeps its volumes and sockets in dir, and writes a line to log for each call.
func New(dir string, features Features, log io.Writer) *Provider {
	p := &Provider{
		dir: dir, features: features, log: log,
		instances: map[string]*instance{}, disks: map[string]*disk{}, fenced: map[string]bool{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Socket is where the node's instance listens.
func (p *Provider) Socket(node string) string { return filepath.Join(p.dir, node+".sock") }

// Serve starts the node's instance, or starts it again after Stop.
func (p *Provider) Serve(node string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.instances[node] == nil {
		backend, err := p.startBackend(node)
		if err != nil {
			return err
		}
		p.instances[node] = &instance{node: node, backend: backend}
	}
	in := p.instances[node]
	listener, err := net.Listen("unix", p.Socket(node))
	if err != nil {
		return err
	}
	front := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return p.relay(in, stream) }))
	in.front = front
	p.running.Go(func() { _ = front.Serve(listener) }) // ends with Stop
	return nil
}

func (p *Provider) startBackend(node string) (*grpc.ClientConn, error) {
	config := local.Config{
		Endpoint: filepath.Join(p.dir, node+".real"), Dir: p.dir, NodeID: node,
		Kind: local.KindDirectory, MaxVolumes: p.features.MaxVolumes,
	}
	if p.features.Topology != nil {
		config.Topology = p.features.Topology(node)
	}
	started := make(chan error, 2)
	config.Ready = func() { started <- os.Chmod(p.dir, 0o755) }
	p.running.Go(func() { started <- local.Serve(p.ctx, config) })
	if err := <-started; err != nil {
		return nil, err
	}
	return grpc.NewClient("unix://"+config.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// Stop makes the node's instance vanish, as if its process had died. Mounts stay.
func (p *Provider) Stop(node string) {
	p.mu.Lock()
	in := p.instances[node]
	front := in.front
	in.front = nil
	p.mu.Unlock()
	if front != nil {
		front.Stop()
	}
}

// Close ends held calls and stops every instance.
func (p *Provider) Close() (err error) {
	p.cancel()
	p.mu.Lock()
	instances := slices.Collect(maps.Values(p.instances))
	p.mu.Unlock()
	for _, in := range instances {
		p.Stop(in.node)
		err = errors.Join(err, in.backend.Close())
	}
	p.running.Wait()
	return err
}

// Faults returns the rules that were broken, including that of one writer at a time.
func (p *Provider) Faults() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	faults := slices.Clone(p.faults)
	for _, d := range p.disks {
		if overlap := overlapIn(ReadJournal(p.folder(d.id))); overlap != "" && !d.manyWriters {
			faults = append(faults, "two writers on "+d.name+": "+overlap)
		}
	}
	return faults
}

func (p *Provider) faultLocked(c *Call, problem string) {
	text := fmt.Sprintf("%s of %s on %s: %s", c.Method, c.Volume, c.Node, problem)
	fmt.Fprintln(p.log, "FAULT", text)
	if !slices.Contains(p.faults, text) {
		p.faults = append(p.faults, text)
	}
}
