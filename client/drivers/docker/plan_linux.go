package docker

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/client/internal/resolvconf"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const labelPrefix = "io.pannier."

// plan is the container that a supervisor is to create.
type plan struct {
	Daemon   daemon
	StateDir string
	Name     string
	Leased   bool
	Config   container.Config
	Host     container.HostConfig
	// Networks is nil unless the task has an address or a name on its network.
	Networks *network.NetworkingConfig
	// ImageUser applies unless Config names one.
	ImageUser string
	// Binds join Host at launch, when their sources exist.
	Binds []bind
	// PinsReadOnly has a read-only bind pinned as such, and not declared to the daemon, whose runtime would drop nodev and nosuid.
	PinsReadOnly bool
}

var notInName = regexp.MustCompile(`^[^a-zA-Z0-9]+|[^a-zA-Z0-9_.-]+`)

func containerName(alloc, task, stateDir string) string {
	return notInName.ReplaceAllString(task+"-"+alloc+"-"+supervised.Key(stateDir)[:6], "")
}

// newPlan does no I/O. It refuses what the agent does not allow.
func newPlan(agent drivers.DockerConfig, spec *drivers.TaskSpec, config *driverconfig.Container) (*plan, error) {
	p := &plan{
		Daemon:   daemonOf(agent),
		StateDir: spec.StateDir,
		Name:     containerName(spec.AllocID, spec.Name, spec.StateDir),
		Leased:   spec.Leased,
		Config:   containerConfig(spec, config),
		Host:     hostConfig(spec, config),
	}
	var capsErr error
	p.Host.CapAdd, p.Host.CapDrop, capsErr = capabilities(agent, config)
	if err := errors.Join(permit(agent, config), capsErr, p.limitProcesses(agent.PidsLimit), p.addNetwork(spec, config), p.addMounts(agent, spec, config)); err != nil {
		return nil, err
	}
	return p, nil
}

func containerConfig(spec *drivers.TaskSpec, config *driverconfig.Container) container.Config {
	labels := map[string]string{}
	maps.Copy(labels, config.Labels)
	for key, value := range spec.Labels {
		labels[labelPrefix+key] = value
	}
	labels[labelPrefix+"alloc_id"], labels[labelPrefix+"task_name"] = spec.AllocID, spec.Name
	labels[labelPrefix+"image"] = config.Image

	command := config.Args
	if config.Command != "" {
		command = append([]string{config.Command}, config.Args...)
	}
	var health *container.HealthConfig
	if config.Healthchecks.Disable {
		health = &container.HealthConfig{Test: []string{"NONE"}}
	}
	return container.Config{
		Tty: config.TTY, OpenStdin: config.Interactive, Healthcheck: health,
		Entrypoint: config.Entrypoint, Cmd: command, WorkingDir: config.WorkDir,
		Env: supervised.Environ(spec), User: spec.User, Hostname: config.Hostname, Labels: labels,
		// For when the daemon stops the container, as at the machine's shutdown.
		StopSignal: killSignalName(spec), StopTimeout: new(int(math.Ceil(spec.KillTimeout.Seconds()))),
	}
}

// killSignalName is empty for the image's.
func killSignalName(spec *drivers.TaskSpec) string {
	signal, _ := supervised.ParseSignal(spec.KillSignal) // Spawn refuses an unknown one
	return unix.SignalName(signal)
}

func hostConfig(spec *drivers.TaskSpec, config *driverconfig.Container) container.HostConfig {
	host := container.HostConfig{
		Privileged: config.Privileged, SecurityOpt: config.SecurityOpt, GroupAdd: config.GroupAdd,
		IpcMode: container.IpcMode(config.IPCMode), PidMode: container.PidMode(config.PIDMode),
		ReadonlyRootfs: config.ReadonlyRootfs, ShmSize: config.ShmSize, Sysctls: config.Sysctl,
		LogConfig: container.LogConfig{Type: config.Logging.Type, Config: config.Logging.Config},
		Resources: resources(spec.Limits, config), Runtime: config.Runtime, OomScoreAdj: config.OOMScoreAdj, StorageOpt: config.StorageOpt,
		UTSMode: container.UTSMode(config.UTSMode), UsernsMode: container.UsernsMode(config.UsernsMode), CgroupnsMode: container.CgroupnsMode(config.CgroupnsMode),
	}
	if config.Init {
		host.Init = &config.Init
	}
	if config.Logging.Type == "" && len(config.Logging.Config) == 0 {
		// The daemon's copy serves only `docker logs`, and by default it grows for ever.
		host.LogConfig = container.LogConfig{Type: "json-file", Config: map[string]string{"max-file": "2", "max-size": "2m"}}
	}
	return host
}

func resources(limits drivers.Limits, config *driverconfig.Container) (r container.Resources) {
	limits.MemoryMaxMB = max(limits.MemoryMaxMB, config.MemoryHardLimitMB)
	r.Memory, r.MemoryReservation = limits.MemoryBytes()
	r.MemoryReservation, r.MemorySwappiness = cmp.Or(config.MemoryReservation, r.MemoryReservation), config.MemorySwappiness
	r.MemorySwap = cmp.Or(config.MemorySwap, r.Memory) // the sum of both, so by default no swap
	r.CPUShares, r.CpusetCpus = limits.CPUShares(), drivers.CoreList(limits.Cores)
	if config.CPUHardLimit && limits.CoreMHz > 0 {
		const usualPeriod, leastQuota = 100000, 1000 // in microseconds
		r.CPUPeriod = cmp.Or(config.CPUCFSPeriod, usualPeriod)
		r.CPUQuota = max(r.CPUPeriod*int64(limits.CPU)/int64(limits.CoreMHz), leastQuota)
	}
	if config.PidsLimit > 0 {
		r.PidsLimit = &config.PidsLimit
	}
	for _, name := range slices.Sorted(maps.Keys(config.Ulimit)) {
		soft, hard, _ := driverconfig.ParseUlimit(config.Ulimit[name]) // checked when decoded
		r.Ulimits = append(r.Ulimits, &container.Ulimit{Name: name, Soft: soft, Hard: hard})
	}
	for _, device := range config.Devices {
		r.Devices = append(r.Devices, container.DeviceMapping{
			PathOnHost:        device.HostPath,
			PathInContainer:   cmp.Or(device.ContainerPath, device.HostPath),
			CgroupPermissions: cmp.Or(device.CgroupPermissions, "rwm"),
		})
	}
	return r
}

func (p *plan) limitProcesses(most int64) error {
	switch asked := p.Host.PidsLimit; {
	case most == 0:
	case asked == nil:
		p.Host.PidsLimit = &most
	case *asked > most:
		return denied("pids_limit "+strconv.FormatInt(*asked, 10), "a higher pids_limit")
	}
	return nil
}

func (p *plan) addNetwork(spec *drivers.TaskSpec, config *driverconfig.Container) error {
	p.Host.NetworkMode, p.Host.ExtraHosts = container.NetworkMode(config.NetworkMode), config.ExtraHosts
	dns := workload.DNS{Servers: config.DNSServers, Searches: config.DNSSearchDomains, Options: config.DNSOptions}
	// Another container's network comes with its resolver.
	if !strings.Contains(config.NetworkMode, ":") {
		dns = resolvconf.Over(spec.Network.DNS, dns)
	}
	p.Host.DNSSearch, p.Host.DNSOptions = dns.Searches, dns.Options
	for _, server := range dns.Servers {
		address, err := netip.ParseAddr(server)
		if err != nil {
			return errs.Errorf(errs.Invalid, "dns_servers: %q is not an IP address", server)
		}
		p.Host.DNS = append(p.Host.DNS, address)
	}
	for _, label := range config.Ports {
		if !slices.ContainsFunc(spec.Ports, func(port drivers.Port) bool { return port.Label == label }) {
			return errs.Errorf(errs.Invalid, "ports: the group's network has no port %q", label)
		}
	}
	p.Config.ExposedPorts, p.Host.PortBindings = network.PortSet{}, network.PortMap{}
	for _, port := range spec.Ports {
		if (port.Own || slices.Contains(config.Ports, port.Label)) && !p.Host.NetworkMode.IsHost() {
			p.publish(port)
		}
	}
	if config.HasEndpoint() {
		// Each was checked when it was decoded, or is empty.
		v4, _ := netip.ParseAddr(config.IPv4Address)
		v6, _ := netip.ParseAddr(config.IPv6Address)
		mac, _ := net.ParseMAC(config.MACAddress)
		endpoint := &network.EndpointSettings{Aliases: config.NetworkAliases, MacAddress: network.HardwareAddr(mac)}
		if v4.IsValid() || v6.IsValid() {
			endpoint.IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: v4, IPv6Address: v6}
		}
		p.Networks = &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{cmp.Or(config.NetworkMode, "bridge"): endpoint}}
	}
	return nil
}

func (p *plan) publish(port drivers.Port) {
	address, _ := netip.ParseAddr(port.HostIP) // none means all
	for _, protocol := range []network.IPProtocol{network.TCP, network.UDP} {
		inside, _ := network.PortFrom(uint16(cmp.Or(max(port.To, 0), port.HostPort)), protocol) // fails only with no protocol
		p.Config.ExposedPorts[inside] = struct{}{}
		p.Host.PortBindings[inside] = append(p.Host.PortBindings[inside], network.PortBinding{HostIP: address, HostPort: strconv.Itoa(port.HostPort)})
	}
}
