package drivers

// Config is what the agent's file says about drivers. The zero value is the default.
type Config struct {
	// Allowlist, if not empty, names the only drivers to offer.
	Allowlist []string
	// Denylist names drivers not to offer.
	Denylist []string

	// RawExec turns raw_exec on.
	RawExec bool

	// ChrootEnv maps host paths to the paths at which exec tasks see them,
	// read-only. Empty means the system's programs, libraries and /etc.
	ChrootEnv map[string]string
	// Hidden are host paths that exec tasks must not see even if ChrootEnv covers
	// them: the agent's data, its files and keys, and plugins' sockets.
	Hidden []string

	Docker, Podman DockerConfig
}

// DockerConfig is the config block of plugin "docker", or of "podman".
type DockerConfig struct {
	// Endpoint is endpoint. Empty means DOCKER_HOST, or else the usual socket.
	Endpoint string
	// TLSCert, TLSKey and TLSCA are the files of tls { cert, key, ca }.
	TLSCert, TLSKey, TLSCA string
	// AuthConfig is auth { config }: a file of logins, as `docker login` writes.
	AuthConfig string
	// AuthHelper is auth { helper }: the X of a program docker-credential-X.
	AuthHelper string
	// AllowPrivileged is allow_privileged.
	AllowPrivileged bool
	// AllowCaps is allow_caps. Nil means Docker's default set, less NET_RAW.
	AllowCaps []string
	// AllowRuntimes is allow_runtimes. Nil means runc and nvidia.
	AllowRuntimes []string
	// PidsLimit is pids_limit: the most that a task may ask for, and what one gets that does not. Zero is none.
	PidsLimit int64
	// VolumesEnabled is volumes { enabled }: tasks may mount any host path.
	VolumesEnabled bool
	// SELinuxLabel is volumes { selinuxlabel }.
	SELinuxLabel string
}
