// Package mounts stages, mounts, unmounts and unstages the node's CSI volumes.
//
// Its package policy makes every decision. This one gives that the real kernel, file, plugins and clock.
package mounts

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/structs"
)

// The policy's types that callers need.
type (
	// Hold is an allocation's word that its tasks may be running.
	Hold = policy.Hold
	// Holder is an allocation, as its mounts see it.
	Holder = policy.Holder
	// User is one task of a held allocation.
	User = policy.User
	// Loan lets a process with no claim read through an allocation's mounts.
	Loan = policy.Loan
	// Paths maps the names of volume blocks to their places on the host.
	Paths = policy.Paths
	// Presence is what is at the path of a mount.
	Presence = policy.Presence
)

// The kinds of Presence.
const (
	Absent = policy.Absent
	Live   = policy.Live
)

// Config is what a manager needs. Its functions must not block.
type Config struct {
	// Dir holds a folder of mounts for each plugin. Its path has no symbolic links.
	Dir string
	// MovedDirs are former places of Dir. What is mounted there is undone.
	MovedDirs []string
	// CopyDir holds a copy of each record.
	CopyDir string
	Store   *store.Store
	Plugins *registry.Registry
	Logger  hclog.Logger
	// Report and Usage pass the node's word on to the servers.
	Report func(structs.ClaimReport)
	Usage  func(structs.VolumeUsage)
	// Look tells what is at a path. Nil means ask the kernel.
	Look func(path string) (Presence, error)
	// Ask tells whether what is at a path works, as policy.Kernel's Probe does, but may block. Nil means ask the kernel.
	Ask func(path string, mount *mountinfo.Info) error
	// Detach unmounts all that is at or below a path, without a plugin. Nil means tell the kernel.
	Detach func(path string) error
	// Flush writes out the volume at a path. Nil means tell the kernel.
	Flush func(ctx context.Context, path string) error
	// Recovered, if set, hears that Recovering has turned false.
	Recovered func()
}

// Manager owns the node's mounts. It is safe for concurrent use.
type Manager struct {
	*policy.Manager
	config  Config
	cancel  context.CancelFunc
	workers sync.WaitGroup
	helper  *helper
}

// New reads the node's records, and does nothing about them until Start.
func New(config Config) (*Manager, error) {
	saved, err := load(config.Store)
	if err != nil {
		return nil, err
	}
	disk := file{store: config.Store, copyDir: config.CopyDir}
	if saved.Copies, err = disk.readCopies(); err != nil {
		return nil, fmt.Errorf("look for the node's mounts: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	kernel := newKernel(ctx, config)
	m := &Manager{config: config, cancel: cancel, helper: kernel.helper}
	m.Manager, err = policy.New(ctx, policy.Config{
		Dir: config.Dir, MovedDirs: config.MovedDirs, Logger: config.Logger,
		Runtime: goRuntime{&m.workers}, File: disk, Kernel: kernel, Plugins: plugins{config.Plugins},
		Report: config.Report, Usage: config.Usage, Recovered: config.Recovered,
	}, saved)
	if err != nil {
		cancel()
		return nil, err
	}
	return m, nil
}

// Close ends the calls in flight. It leaves the mounts as they are.
func (m *Manager) Close() {
	m.cancel()
	m.workers.Wait()
	m.helper.close()
}

type goRuntime struct{ *sync.WaitGroup }

func (goRuntime) Now() time.Time  { return time.Now() }
func (goRuntime) Jitter() float64 { return rand.Float64() }

func (goRuntime) Wait(ctx context.Context, changed <-chan struct{}, until time.Time) {
	watch.Until(ctx, changed, until)
}

type plugins struct{ *registry.Registry }

func (p plugins) Call(ctx context.Context, plugin structs.PluginID, timeout time.Duration, calls func(context.Context, policy.Plugin) error) error {
	use, err := p.Use(plugin, structs.PluginNode)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = calls(ctx, policy.Plugin{NodeCalls: use.Client, Base: use.Base})
	use.Done(err)
	return err
}
