package driverconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/docker/go-units"
)

// TaskMode starts a mode that shares a namespace with the allocation's task that it names.
const TaskMode = "task:"

// Podman is the config of a podman task, in the spelling of Nomad's plugin.
type Podman struct {
	Image            string     `key:"image"`
	ImagePullTimeout string     `key:"image_pull_timeout"`
	ForcePull        bool       `key:"force_pull"`
	Auth             DockerAuth `key:"auth"`
	AuthSoftFail     bool       `key:"auth_soft_fail"`

	Entrypoint []string          `key:"entrypoint"`
	Command    string            `key:"command"`
	Args       []string          `key:"args"`
	WorkingDir string            `key:"working_dir"`
	Init       bool              `key:"init"`
	TTY        bool              `key:"tty"`
	Labels     map[string]string `key:"labels"`
	Logging    struct {
		Driver  string            `key:"driver"`
		Options map[string]string `key:"options"`
	} `key:"logging"`

	Privileged      bool     `key:"privileged"`
	CapAdd          []string `key:"cap_add"`
	CapDrop         []string `key:"cap_drop"`
	SecurityOpt     []string `key:"security_opt"`
	SELinuxOpts     []string `key:"selinux_opts"`
	AppArmorProfile string   `key:"apparmor_profile"`
	Devices         []string `key:"devices"`
	IPCMode         string   `key:"ipc_mode"`
	Userns          string   `key:"userns"`
	ReadonlyRootfs  bool     `key:"readonly_rootfs"`

	NetworkMode string         `key:"network_mode"`
	Hostname    string         `key:"hostname"`
	Ports       []string       `key:"ports"`
	PortMap     map[string]int `key:"port_map"`
	DNS         []string       `key:"dns"`
	ExtraHosts  []string       `key:"extra_hosts"`

	Volumes []string `key:"volumes"`
	Tmpfs   []string `key:"tmpfs"`

	CPUHardLimit      bool              `key:"cpu_hard_limit"`
	CPUCFSPeriod      int64             `key:"cpu_cfs_period"`
	MemoryReservation string            `key:"memory_reservation"`
	MemorySwap        string            `key:"memory_swap"`
	MemorySwappiness  *int64            `key:"memory_swappiness"`
	OOMScoreAdj       int               `key:"oom_score_adj"`
	PidsLimit         int64             `key:"pids_limit"`
	ShmSize           string            `key:"shm_size"`
	Sysctl            map[string]string `key:"sysctl"`
	Ulimit            map[string]string `key:"ulimit"`
}

func decodePodman(config json.RawMessage) (c Container, err error) {
	var p Podman
	if err := decode(config, &p); err != nil {
		return c, err
	}
	c.Docker = Docker{
		Image: strings.TrimPrefix(p.Image, "docker://"), ImagePullTimeout: p.ImagePullTimeout, ForcePull: p.ForcePull, Auth: p.Auth, AuthSoftFail: p.AuthSoftFail,
		Entrypoint: p.Entrypoint, Command: p.Command, Args: p.Args, WorkDir: p.WorkingDir, Init: p.Init, TTY: p.TTY, Labels: p.Labels,
		Privileged: p.Privileged, CapAdd: p.CapAdd, CapDrop: p.CapDrop, SecurityOpt: p.securityOptions(), IPCMode: p.IPCMode, UsernsMode: p.Userns, ReadonlyRootfs: p.ReadonlyRootfs,
		NetworkMode: p.NetworkMode, Hostname: p.Hostname, Ports: p.Ports, PortMap: p.PortMap, DNSServers: p.DNS, ExtraHosts: p.ExtraHosts, Volumes: p.Volumes,
		CPUHardLimit: p.CPUHardLimit, CPUCFSPeriod: p.CPUCFSPeriod, OOMScoreAdj: p.OOMScoreAdj, PidsLimit: p.PidsLimit, Sysctl: p.Sysctl, Ulimit: p.Ulimit,
	}
	// Every task's output goes to its logs, which is all that the driver "nomad" asks for.
	if p.Logging.Driver != "nomad" {
		c.Logging = DockerLogging{p.Logging.Driver, p.Logging.Options}
	}
	for _, device := range p.Devices {
		c.Devices = append(c.Devices, podmanDevice(device))
	}
	for _, target := range p.Tmpfs {
		c.Mounts = append(c.Mounts, DockerMount{Type: "tmpfs", Target: target})
		err = errors.Join(err, check(inConfig("tmpfs"), target, strings.HasPrefix(target, "/") && !strings.Contains(target, ":"), "an absolute path"))
	}
	size := func(key, text string) int64 {
		bytes, bad := units.RAMInBytes(cmp.Or(text, "0"))
		err = errors.Join(err, check(inConfig(key), text, bad == nil, `a size such as "100m"`))
		return max(bytes, 0)
	}
	c.ShmSize, c.MemoryReservation, c.MemorySwappiness, c.MemorySwap = size("shm_size", p.ShmSize), size("memory_reservation", p.MemoryReservation), p.MemorySwappiness, -1
	if p.MemorySwap != "-1" {
		c.MemorySwap = size("memory_swap", p.MemorySwap)
	}
	return c, errors.Join(err, absolute(inConfig("working_dir"), p.WorkingDir), between(inConfig("memory_swappiness"), *cmp.Or(p.MemorySwappiness, new(int64)), 0, 100))
}

func (p *Podman) securityOptions() []string {
	options := p.SecurityOpt
	for _, option := range p.SELinuxOpts {
		options = append(options, "label="+option)
	}
	if p.AppArmorProfile != "" {
		options = append(options, "apparmor="+p.AppArmorProfile)
	}
	return options
}

// podmanDevice reads HOST[:CONTAINER][:PERMISSIONS].
func podmanDevice(text string) (device DockerDevice) {
	device.HostPath, text, _ = strings.Cut(text, ":")
	if strings.HasPrefix(text, "/") {
		device.ContainerPath, text, _ = strings.Cut(text, ":")
	}
	device.CgroupPermissions = text
	return device
}
