//go:build linux

package main

const commonConfig = `name                 = %q
data_dir             = %q
bind_addr            = %q
log_level            = "INFO"
disable_update_check = true

acl {
  enabled = false
}

tls {
  http = false
  rpc  = false
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
`

const serverConfig = `
server {
  enabled           = true
  bootstrap_expect  = %d
  min_heartbeat_ttl = "2s"
  heartbeat_grace   = "2s"

  server_join {
    retry_join     = [%s]
    retry_interval = "1s"
  }
}
`

// The fingerprints that are denied would ask cloud metadata services, and wait for them.
const clientConfig = `
client {
  enabled           = true
  servers           = [%s]
  network_interface = "eth0"
  cpu_total_compute = 100000
  gc_max_allocs     = 1000

  chroot_env {
    %q = "/bin"
    "/etc/passwd" = "/etc/passwd"
  }

  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "exec,raw_exec"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
`
