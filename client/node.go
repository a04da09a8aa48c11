package client

import (
	"cmp"
	"context"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/sys/userns"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/fingerprint"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/structs"
)

const (
	driverInterval = 10 * time.Second
	// firstDriverTimeout keeps a slow daemon from holding up the renewal of adopted tasks' leases.
	firstDriverTimeout = 500 * time.Millisecond
	// driverTimeout allows for a busy Podman. A daemon that does not answer at all is given up sooner by its driver.
	driverTimeout = 30 * time.Second
)

// description is what the node says of itself. Only its drivers, networks and metadata change.
type description struct {
	fixed    structs.Node
	drivers  map[string]drivers.Driver
	networks []HostNetwork
	modes    func() map[structs.NetworkMode]string

	// mu guards meta, and the writing of current.
	mu      sync.Mutex
	meta    *dynamicMeta
	current atomic.Pointer[structs.Node]
}

// describe returns a description that has to be refreshed before it is read.
func describe(id structs.NodeID, config Config) (*description, error) {
	info := config.Node
	if info.Address == "" {
		var err error
		if info.Address, err = fingerprint.Address(config.NetworkInterface); err != nil {
			return nil, err
		}
	}
	machine := fingerprint.Measure(config.AllocDir, info.Total)
	machine.Attributes["unique.network.ip-address"] = info.Address
	info.Name = cmp.Or(info.Name, machine.Attributes["unique.hostname"])
	info.Datacenter, info.Pool = cmp.Or(info.Datacenter, "dc1"), cmp.Or(info.Pool, "default")
	info.Version, info.Total, info.MaxKillTimeout = version.Number(), machine.Resources, config.MaxKillTimeout
	info.Features = []structs.Feature{structs.FeatureExclusiveHostVolumes, structs.FeatureLeaseGuard, structs.FeaturePause, structs.FeatureShortLeaseStop, structs.FeatureStickyDisk, structs.FeatureWitnesses}
	info.Features = append(info.Features, structs.FeatureCopier, structs.FeatureServices, structs.FeatureTemplates, structs.FeatureIdentity,
		structs.FeatureNetworks, structs.FeatureArtifacts, structs.FeatureLaunches, structs.FeatureStandby)
	info.Cores, info.CoreMHz = reservableCores(config), max(info.Total.CPU/int64(runtime.NumCPU()), 1)
	info.Reserved.CPU = max(info.Reserved.CPU, int64(len(config.KeptCores))*info.CoreMHz)
	if config.Vault.Address != "" {
		info.Features = append(info.Features, structs.FeatureVault)
	}
	info.Attributes = structs.Overlay(machine.Attributes, info.Attributes)
	if err := findDefaultNetwork(&info, config.HostNetworks, config.Logger); err != nil {
		return nil, err
	}
	info.MinDynamicPort = cmp.Or(info.MinDynamicPort, defaultMinDynamicPort)
	info.MaxDynamicPort = cmp.Or(info.MaxDynamicPort, defaultMaxDynamicPort)

	return &description{fixed: structs.Node{ID: id, Info: info, Machine: fingerprint.Identify(config.StateDir)}, drivers: config.Drivers, networks: config.HostNetworks, modes: config.Networks.Modes, meta: &dynamicMeta{}}, nil
}

// reservableCores has none for an agent that may make no cgroups.
func reservableCores(config Config) []int {
	cores := without(fingerprint.Cores(), config.KeptCores)
	if os.Geteuid() != 0 || userns.RunningInUserNS() {
		return nil
	} else if config.ReservableCores != nil {
		return without(cores, without(cores, config.ReservableCores))
	}
	return cores
}

func without(all, some []int) []int {
	return slices.DeleteFunc(slices.Clone(all), func(n int) bool { return slices.Contains(some, n) })
}

func (d *description) get() *structs.Node { return d.current.Load() }

func (d *description) refresh(ctx context.Context, timeout time.Duration) {
	node := d.fixed
	node.Info.Attributes, node.Info.Drivers = maps.Clone(node.Info.Attributes), map[string]structs.DriverInfo{}
	for name, driver := range d.drivers {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		found := driver.Fingerprint(ctx)
		cancel()
		node.Info.Drivers[name] = structs.DriverInfo{Detected: found.Detected, Healthy: found.Healthy, Description: found.Description}
		maps.Copy(node.Info.Attributes, found.Attributes)
	}
	findNetworks(&node.Info, d.networks)
	node.Info.NetworkModes = d.modes()
	d.mu.Lock()
	defer d.mu.Unlock()
	if node.Info.Meta = d.meta.over(node.Info.Meta); ctx.Err() == nil {
		d.current.Store(&node)
	}
}

func (c *Client) watchDrivers(ctx context.Context) {
	for watch.Sleep(ctx, driverInterval); ctx.Err() == nil; watch.Sleep(ctx, driverInterval) {
		c.node.refresh(ctx, driverTimeout)
		c.changed.Notify()
	}
}
