package network

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/google/renameio/v2"

	"github.com/pannier-io/pannier/client/internal/netns"
	"github.com/pannier-io/pannier/structs/workload"
)

const pluginTimeout = time.Minute

// A folder is one allocation's. It exists from before anything is made until all is undone.
type folder struct {
	path       string
	pluginDirs []string
}

// A record is what the plugins are told. It is written before they are called, so that any later agent can undo their work.
type record struct {
	// List is empty for a network with no plugins.
	List  json.RawMessage `json:",omitempty"`
	Args  [][2]string
	Ports []portMapping

	// Ready is true once all the plugins have answered, with the rest.
	Ready   bool
	Address string
	DNS     workload.DNS
}

// portMapping is as the plugins read it.
type portMapping struct {
	HostPort      int    `json:"hostPort"`
	ContainerPort int    `json:"containerPort"`
	Protocol      string `json:"protocol"`
	HostIP        string `json:"hostIP"`
}

func (f folder) namespace() string  { return filepath.Join(f.path, "namespace") }
func (f folder) recordFile() string { return filepath.Join(f.path, "record.json") }

// load returns the zero record if there is none.
func (f folder) load() (r record) {
	if text, err := os.ReadFile(f.recordFile()); err == nil && json.Unmarshal(text, &r) != nil {
		return record{}
	}
	return r
}

func (f folder) save(r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.recordFile(), text, 0o600)
}

// call lets a plugin finish even if the agent is stopping: one that is killed may leave what none can undo.
func (f folder) call(ctx context.Context, r record, do func(context.Context, libcni.CNI, *libcni.NetworkConfigList, *libcni.RuntimeConf) error) error {
	if len(r.List) == 0 {
		return nil
	}
	list, err := libcni.NetworkConfFromBytes(r.List)
	if err != nil {
		return err
	}
	conf := &libcni.RuntimeConf{ContainerID: filepath.Base(f.path), IfName: "eth0", Args: r.Args, CapabilityArgs: map[string]any{"portMappings": r.Ports}}
	if netns.Exists(f.namespace()) {
		conf.NetNS = f.namespace()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pluginTimeout)
	defer cancel()
	return do(ctx, libcni.NewCNIConfigWithCacheDir(f.pluginDirs, f.path, &invoke.DefaultExec{RawExec: &invoke.RawExec{Stderr: io.Discard}}), list, conf)
}

// make starts afresh from whatever a crash or a reboot has left.
func (f folder) make(ctx context.Context, r record) (record, error) {
	if err := f.remove(ctx); err != nil {
		return r, err
	}
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return r, err
	}
	if err := f.save(r); err != nil {
		return r, err
	}
	if err := netns.Make(f.namespace()); err != nil {
		return r, err
	}
	err := f.call(ctx, r, func(ctx context.Context, cni libcni.CNI, list *libcni.NetworkConfigList, conf *libcni.RuntimeConf) error {
		result, err := cni.AddNetworkList(ctx, list, conf)
		if err != nil {
			return err
		}
		return r.take(result)
	})
	if r.Ready = err == nil; err != nil {
		return r, err
	}
	return r, f.save(r)
}

// take prefers an address of version 4.
func (r *record) take(given types.Result) error {
	result, err := current.NewResultFromResult(given)
	if err != nil {
		return err
	}
	for _, config := range slices.Backward(result.IPs) {
		if ip := config.Address.IP; !ip.IsLoopback() && (r.Address == "" || ip.To4() != nil) {
			r.Address = ip.String()
		}
	}
	r.DNS = workload.DNS{Servers: result.DNS.Nameservers, Searches: result.DNS.Search, Options: result.DNS.Options}
	return nil
}

// remove keeps the folder if a plugin fails, so that it can be tried again.
func (f folder) remove(ctx context.Context) error {
	err := f.call(ctx, f.load(), func(ctx context.Context, cni libcni.CNI, list *libcni.NetworkConfigList, conf *libcni.RuntimeConf) error {
		return cni.DelNetworkList(ctx, list, conf)
	})
	if err = errors.Join(err, netns.Remove(f.namespace())); err != nil {
		return fmt.Errorf("take the allocation's network down: %w", err)
	}
	return os.RemoveAll(f.path)
}

// recordOf takes the network with its ${…} filled in.
func recordOf(alloc *workload.Allocation, network *workload.Network, region string) (r record) {
	r.Args = [][2]string{
		{"IgnoreUnknown", "true"}, {"NOMAD_ALLOC_ID", string(alloc.ID)}, {"NOMAD_NAMESPACE", alloc.Namespace},
		{"NOMAD_JOB_ID", alloc.JobID}, {"NOMAD_GROUP_NAME", alloc.GroupName}, {"NOMAD_REGION", region},
	}
	r.Args = slices.DeleteFunc(r.Args, func(arg [2]string) bool { return strings.ContainsAny(arg[1], ";=") })
	for _, key := range slices.Sorted(maps.Keys(network.CNIArgs)) {
		r.Args = append(r.Args, [2]string{key, network.CNIArgs[key]})
	}
	for _, port := range alloc.Ports {
		for _, protocol := range []string{"tcp", "udp"} {
			r.Ports = append(r.Ports, portMapping{port.Value, cmp.Or(port.To, port.Value), protocol, port.HostIP})
		}
	}
	return r
}
