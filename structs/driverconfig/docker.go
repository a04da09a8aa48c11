package driverconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Docker is the config of a docker task.
type Docker struct {
	Image            string     `key:"image"`
	ImagePullTimeout string     `key:"image_pull_timeout"`
	ForcePull        bool       `key:"force_pull"`
	Auth             DockerAuth `key:"auth"`
	AuthSoftFail     bool       `key:"auth_soft_fail"`

	Entrypoint   []string          `key:"entrypoint"`
	Command      string            `key:"command"`
	Args         []string          `key:"args"`
	WorkDir      string            `key:"work_dir"`
	Init         bool              `key:"init"`
	Labels       map[string]string `key:"labels"`
	Logging      DockerLogging     `key:"logging"`
	Interactive  bool              `key:"interactive"`
	TTY          bool              `key:"tty"`
	Runtime      string            `key:"runtime"`
	Healthchecks struct {
		Disable bool `key:"disable"`
	} `key:"healthchecks"`

	Privileged     bool           `key:"privileged"`
	CapAdd         []string       `key:"cap_add"`
	CapDrop        []string       `key:"cap_drop"`
	SecurityOpt    []string       `key:"security_opt"`
	GroupAdd       []string       `key:"group_add"`
	Devices        []DockerDevice `key:"devices"`
	IPCMode        string         `key:"ipc_mode"`
	PIDMode        string         `key:"pid_mode"`
	UTSMode        string         `key:"uts_mode"`
	UsernsMode     string         `key:"userns_mode"`
	CgroupnsMode   string         `key:"cgroupns"`
	ReadonlyRootfs bool           `key:"readonly_rootfs"`

	NetworkMode      string         `key:"network_mode"`
	Hostname         string         `key:"hostname"`
	Ports            []string       `key:"ports"`
	PortMap          map[string]int `key:"port_map"`
	NetworkAliases   []string       `key:"network_aliases"`
	IPv4Address      string         `key:"ipv4_address"`
	IPv6Address      string         `key:"ipv6_address"`
	MACAddress       string         `key:"mac_address"`
	DNSServers       []string       `key:"dns_servers"`
	DNSSearchDomains []string       `key:"dns_search_domains"`
	DNSOptions       []string       `key:"dns_options"`
	ExtraHosts       []string       `key:"extra_hosts"`

	Volumes []string      `key:"volumes"`
	Mount   []DockerMount `key:"mount"`
	Mounts  []DockerMount `key:"mounts"`

	MemoryHardLimitMB int               `key:"memory_hard_limit"`
	CPUHardLimit      bool              `key:"cpu_hard_limit"`
	CPUCFSPeriod      int64             `key:"cpu_cfs_period"`
	OOMScoreAdj       int               `key:"oom_score_adj"`
	StorageOpt        map[string]string `key:"storage_opt"`
	PidsLimit         int64             `key:"pids_limit"`
	ShmSize           int64             `key:"shm_size"`
	Sysctl            map[string]string `key:"sysctl"`
	Ulimit            map[string]string `key:"ulimit"`
}

// secretKeys are the ways to the keys of a config that take credentials.
var secretKeys = [][]string{
	{"auth", "password"},
	{"logging", "config"},
	{"logging", "options"},
	{"mount", "volume_options", "driver_config", "options"},
	{"mounts", "volume_options", "driver_config", "options"},
}

// DockerAuth is a login to a registry.
type DockerAuth struct {
	Username      string `key:"username"`
	Password      string `key:"password"`
	ServerAddress string `key:"server_address"`
}

// DockerLogging is where the daemon sends its own copy of the output.
type DockerLogging struct {
	Type   string            `key:"type"`
	Config map[string]string `key:"config"`
}

// DockerDevice is a host device that the container may use.
type DockerDevice struct {
	HostPath          string `key:"host_path"`
	ContainerPath     string `key:"container_path"`
	CgroupPermissions string `key:"cgroup_permissions"`
}

// DockerMount is a mount block. An empty Type means "volume".
type DockerMount struct {
	Type        string `key:"type"`
	Source      string `key:"source"`
	Target      string `key:"target"`
	ReadOnly    bool   `key:"readonly"`
	BindOptions struct {
		Propagation string `key:"propagation"`
	} `key:"bind_options"`
	TmpfsOptions struct {
		Size int64  `key:"size"`
		Mode uint32 `key:"mode"`
	} `key:"tmpfs_options"`
	VolumeOptions struct {
		NoCopy       bool              `key:"no_copy"`
		Labels       map[string]string `key:"labels"`
		DriverConfig struct {
			Name    string            `key:"name"`
			Options map[string]string `key:"options"`
		} `key:"driver_config"`
	} `key:"volume_options"`
}

// Container is what either container driver is asked for. Most of it has Docker's spelling.
type Container struct {
	Docker
	// These come only from podman's keys. The sizes are in bytes, and zero if they are not given.
	MemoryReservation, MemorySwap int64
	MemorySwappiness              *int64
}

// DecodeContainer reads the config of a docker or podman task.
func DecodeContainer(driver string, config json.RawMessage) (*Container, error) {
	var c Container
	var err error
	switch driver {
	case DriverDocker:
		err = decode(config, &c.Docker)
	case DriverPodman:
		c, err = decodePodman(config)
	default:
		err = errs.InvalidKey("driver", "driver %q is not supported: use docker, podman, exec or raw_exec", driver)
	}
	if err == nil {
		err = c.validate()
	}
	if err != nil {
		return nil, err
	}
	return &c, nil
}

// AllMounts returns the mounts, whichever way they were spelt.
func (d *Docker) AllMounts() []DockerMount { return slices.Concat(d.Mount, d.Mounts) }

// HasEndpoint reports whether it says how the container is known on its network.
func (d *Docker) HasEndpoint() bool {
	return len(d.NetworkAliases) > 0 || d.IPv4Address+d.IPv6Address+d.MACAddress != ""
}

// mountKey returns the way to one of AllMounts.
func (d *Docker) mountKey(i int) errs.Path {
	if i < len(d.Mount) {
		return nthInConfig("mount", i)
	}
	return nthInConfig("mounts", i-len(d.Mount))
}

func (d *Docker) validate() error {
	timeout, _ := time.ParseDuration(d.ImagePullTimeout)
	problems := []error{
		required(inConfig("image"), d.Image),
		absolute(inConfig("work_dir"), d.WorkDir),
		check(inConfig("image_pull_timeout"), d.ImagePullTimeout, timeout > 0, `a duration such as "5m"`),
		between(inConfig("cpu_cfs_period"), cmp.Or(d.CPUCFSPeriod, 1000), 1000, 1000000),
		between(inConfig("oom_score_adj"), int64(d.OOMScoreAdj), 0, 1000),
		oneOf(inConfig("uts_mode"), d.UTSMode, "host"),
		oneOf(inConfig("cgroupns"), d.CgroupnsMode, "host", "private"),
	}
	v4, _ := netip.ParseAddr(d.IPv4Address)
	v6, _ := netip.ParseAddr(d.IPv6Address)
	problems = append(problems, check(inConfig("ipv4_address"), d.IPv4Address, v4.Is4(), "an IPv4 address"),
		check(inConfig("ipv6_address"), d.IPv6Address, v6.Is6(), "an IPv6 address"), check(inConfig("mac_address"), d.MACAddress, macAddress.MatchString(d.MACAddress), "a MAC address"))
	if d.HasEndpoint() && (d.NetworkMode == "" && d.MACAddress == "" || d.NetworkMode == "host" || d.NetworkMode == "none") {
		problems = append(problems, badKey(inConfig("network_mode"), " must name a network, for network_aliases and a fixed address to be in"))
	}
	for _, label := range slices.Sorted(maps.Keys(d.PortMap)) {
		problems = append(problems, between(inConfig("port_map", label), int64(d.PortMap[label]), 1, 65535))
	}
	for _, server := range d.DNSServers {
		_, err := netip.ParseAddr(server)
		problems = append(problems, check(inConfig("dns_servers"), server, err == nil, "an IP address"))
	}
	for _, volume := range d.Volumes {
		_, ok := ParseDockerVolume(volume)
		problems = append(problems, required(inConfig("volumes"), volume), check(inConfig("volumes"), volume, ok, "SOURCE:/TARGET or SOURCE:/TARGET:OPTIONS"))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Ulimit)) {
		_, _, ok := ParseUlimit(d.Ulimit[name])
		problems = append(problems, check(inConfig("ulimit", name), d.Ulimit[name], ok, "LIMIT or SOFT:HARD"))
	}
	for i, device := range d.Devices {
		key, access := nthInConfig("devices", i), device.CgroupPermissions
		problems = append(problems,
			required(key.To("host_path"), device.HostPath),
			check(key.To("cgroup_permissions"), access, strings.Trim(access, "rwm") == "", "made of r, w and m"))
	}
	for i, mount := range d.AllMounts() {
		problems = append(problems, mount.validate(d.mountKey(i)))
	}
	return errors.Join(problems...)
}

func (m DockerMount) validate(key errs.Path) error {
	var source error
	switch m.Type {
	case "bind":
		source = required(key.To("source"), m.Source)
	case "tmpfs":
		source = check(key.To("source"), m.Source, false, "allowed for a tmpfs")
	}
	return errors.Join(source,
		required(key.To("target"), m.Target),
		oneOf(key.To("type"), m.Type, "bind", "volume", "tmpfs"),
		oneOf(key.To("bind_options", "propagation"), m.BindOptions.Propagation, "private", "rprivate", "shared", "rshared", "slave", "rslave"))
}

// DockerVolume is an element of volumes.
type DockerVolume struct {
	Source, Target string
	Options        []string
}

// ParseDockerVolume reads "SOURCE:TARGET" or "SOURCE:TARGET:OPTION,…".
func ParseDockerVolume(text string) (volume DockerVolume, ok bool) {
	parts := strings.Split(text, ":")
	if len(parts) < 2 || len(parts) > 3 || parts[0] == "" || !strings.HasPrefix(parts[1], "/") {
		return volume, false
	}
	volume = DockerVolume{Source: parts[0], Target: parts[1]}
	if len(parts) == 3 {
		volume.Options = strings.Split(parts[2], ",")
	}
	return volume, true
}

// ParseUlimit reads "LIMIT" or "SOFT:HARD".
func ParseUlimit(text string) (soft, hard int64, ok bool) {
	softText, hardText, both := strings.Cut(text, ":")
	if !both {
		hardText = softText
	}
	soft, softErr := strconv.ParseInt(softText, 10, 64)
	hard, hardErr := strconv.ParseInt(hardText, 10, 64)
	return soft, hard, softErr == nil && hardErr == nil
}

var macAddress = regexp.MustCompile(`^[[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5}$`)
