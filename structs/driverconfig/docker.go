package driverconfig

import (
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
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

	Entrypoint []string          `key:"entrypoint"`
	Command    string            `key:"command"`
	Args       []string          `key:"args"`
	WorkDir    string            `key:"work_dir"`
	Init       bool              `key:"init"`
	Labels     map[string]string `key:"labels"`
	Logging    DockerLogging     `key:"logging"`

	Privileged     bool           `key:"privileged"`
	CapAdd         []string       `key:"cap_add"`
	CapDrop        []string       `key:"cap_drop"`
	SecurityOpt    []string       `key:"security_opt"`
	GroupAdd       []string       `key:"group_add"`
	Devices        []DockerDevice `key:"devices"`
	IPCMode        string         `key:"ipc_mode"`
	PIDMode        string         `key:"pid_mode"`
	ReadonlyRootfs bool           `key:"readonly_rootfs"`

	NetworkMode      string   `key:"network_mode"`
	Hostname         string   `key:"hostname"`
	Ports            []string `key:"ports"`
	DNSServers       []string `key:"dns_servers"`
	DNSSearchDomains []string `key:"dns_search_domains"`
	DNSOptions       []string `key:"dns_options"`
	ExtraHosts       []string `key:"extra_hosts"`

	Volumes []string      `key:"volumes"`
	Mount   []DockerMount `key:"mount"`
	Mounts  []DockerMount `key:"mounts"`

	MemoryHardLimitMB int               `key:"memory_hard_limit"`
	PidsLimit         int64             `key:"pids_limit"`
	ShmSize           int64             `key:"shm_size"`
	Sysctl            map[string]string `key:"sysctl"`
	Ulimit            map[string]string `key:"ulimit"`
}

// secretKeys are the ways to the keys of a config that take credentials.
var secretKeys = [][]string{
	{"auth", "password"},
	{"logging", "config"},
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

// DecodeDocker reads the config of a docker task.
func DecodeDocker(config json.RawMessage) (*Docker, error) {
	var d Docker
	if err := decode(config, &d); err != nil {
		return nil, err
	}
	if err := d.validate(); err != nil {
		return nil, err
	}
	return &d, nil
}

// AllMounts returns the mounts, whichever way they were spelt.
func (d *Docker) AllMounts() []DockerMount { return slices.Concat(d.Mount, d.Mounts) }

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
