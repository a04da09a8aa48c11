//go:build linux

package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const commonConfig = `name      = %q
data_dir  = %q
bind_addr = %q

ports {
  http = %d
  rpc  = %d
}

advertise {
  rpc = %q
}
`

const serverConfig = `
server {
  enabled          = true
  bootstrap_expect = %d

  server_join {
    retry_join     = [%s]
    retry_interval = "100ms"
  }
}
`

const clientConfig = `
client {
  enabled           = true
  servers           = [%s]
  network_interface = "lo"
  cpu_total_compute = 100000
  memory_total_mb   = 100000
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
`

func (h *Host) configDir() string { return h.Dir + ".d" }

// Configure sets HCL that goes over all other configuration, from the agent's next start.
func (h *Host) Configure(text string) error {
	if err := os.MkdirAll(h.configDir(), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(h.configDir(), "3-changed.hcl"), []byte(text+"\n"), 0o600)
}

// RPCAddress is where other agents reach this one.
func (h *Host) RPCAddress() string {
	if h.IsServer && h.cluster.options.Proxied {
		return h.address(proxyPort)
	}
	return h.address(rpcPort)
}

func (h *Host) address(port int) string { return fmt.Sprint(h.IP, ":", port) }

func (h *Host) writeConfig() error {
	var servers []string
	for _, server := range h.cluster.Servers {
		servers = append(servers, strconv.Quote(server.RPCAddress()))
	}
	basic := fmt.Sprintf(commonConfig, h.Name, h.Dir, h.IP, httpPort, rpcPort, h.RPCAddress())
	if h.IsServer {
		basic += fmt.Sprintf(serverConfig, len(servers), strings.Join(servers, ", "))
	} else {
		basic += fmt.Sprintf(clientConfig, strings.Join(servers, ", "))
	}
	if !h.IsServer && h.cluster.options.Proxied {
		basic = strings.Replace(basic, "advertise {", fmt.Sprintf("advertise {\n  peer = %q", h.address(proxyPort)), 1)
	}
	own := "# nothing more\n"
	if config := h.cluster.options.Config; config != nil {
		own = config(h) + "\n"
	}
	return errors.Join(
		os.MkdirAll(h.configDir(), 0o700),
		os.WriteFile(filepath.Join(h.configDir(), "1-basic.hcl"), []byte(basic), 0o600),
		os.WriteFile(filepath.Join(h.configDir(), "2-own.hcl"), []byte(own), 0o600),
	)
}
