// Package setup writes all that a machine needs to found a secured cluster, or to join one.
package setup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs/errs"
)

// The files in a machine's folder.
const (
	// AdminFile holds the first token.
	AdminFile = "admin.env"

	agentFile        = "pannier.hcl"
	authorityFile    = "tls/ca.pem"
	authorityKeyFile = "tls/ca-key.pem"
	certificateFile  = "tls/agent.pem"
)

const (
	// PackagedDir is where the packaged service looks for its files.
	PackagedDir     = "/etc/pannier.d"
	packagedDataDir = "/var/lib/pannier"
)

// Machine says where an agent keeps its files, and where it listens.
type Machine struct {
	// DataDir is below Dir by default, unless that is in /etc.
	Dir, DataDir string
	// DiskDir is beside DataDir by default.
	DiskDir string
	Bind    netip.Addr
	// Name is empty for the host name, and Datacenter for the cluster's.
	Name, Datacenter string
	// NoClient keeps a server from running tasks.
	NoClient bool
}

// Result says what was written.
type Result struct {
	Server    bool
	AgentFile string
	// AdminFile is set on the first server.
	AdminFile string `json:",omitempty"`
	// SetAside is the new name of an agent file that was there before, and differed.
	SetAside string `json:",omitempty"`
}

func (m *Machine) path(name string) string { return filepath.Join(m.Dir, name) }

func (m *Machine) serverDir() string { return filepath.Join(m.DataDir, "server") }

// check fills in what is not given from the folder's files, and changes nothing.
func (m *Machine) check(server bool) (found folder, err error) {
	if m.Dir, err = filepath.Abs(m.Dir); err != nil {
		return found, err
	}
	if m.Bind = m.Bind.Unmap(); m.Bind.IsUnspecified() || m.Bind.Zone() != "" {
		return found, errs.Errorf(errs.Invalid, "%s is not one address at which other machines can reach this one", m.Bind)
	}
	probe, err := net.Listen("tcp", netip.AddrPortFrom(m.Bind, 0).String())
	if err != nil {
		return found, errs.Errorf(errs.Invalid, "%s is not an address of this machine: %v", m.Bind, err)
	}
	_ = probe.Close() // nothing was accepted
	if found, err = readFolder(m.Dir); err != nil {
		return found, err
	}
	if err := found.checkRoomFor(m, server); err != nil {
		return found, err
	}
	usual := m.path("data")
	if strings.HasPrefix(m.Dir, "/etc/") {
		usual = packagedDataDir
	}
	m.Name, m.Datacenter = cmp.Or(m.Name, found.given("name", nameOf)), cmp.Or(m.Datacenter, found.given("datacenter", datacenterOf))
	m.DataDir, err = filepath.Abs(cmp.Or(m.DataDir, found.given("data_dir", dataDirOf), usual))
	m.DiskDir = cmp.Or(m.DiskDir, found.given("client.disk.dir", diskDirOf), m.DataDir+"-disk")
	return found, err
}

// makeFolders lets others pass through the data folder, as the agent does.
func (m *Machine) makeFolders() error {
	return cmp.Or(os.MkdirAll(filepath.Dir(m.path(authorityFile)), 0o755), os.MkdirAll(m.DataDir, 0o711))
}

// write stores the agent's file last, so that a run that is cut short can be repeated. The authority's key is empty for a client.
func (m *Machine) write(cluster clusterSettings, authority, own tlsutil.Pair) (Result, error) {
	result := Result{Server: len(authority.Key) > 0, AgentFile: m.path(agentFile)}
	text, err := m.agentText(cluster, result.Server)
	if err == nil && result.Server {
		err = writePrivate(m.path(authorityKeyFile), authority.Key)
	}
	if err != nil {
		return result, err
	}
	if err := cmp.Or(renameio.WriteFile(m.path(authorityFile), authority.Certificate, 0o644), own.Save(m.path(certificateFile))); err != nil {
		return result, err
	}
	if old, err := os.ReadFile(result.AgentFile); err == nil && !bytes.Equal(old, text) {
		// An agent that reads the whole folder passes over a name with this ending.
		result.SetAside = fmt.Sprintf("%s.before-%s", result.AgentFile, time.Now().UTC().Format("20060102T150405.000Z"))
		if err := writePrivate(result.SetAside, old); err != nil {
			return result, err
		}
	}
	return result, renameio.WriteFile(result.AgentFile, text, 0o644)
}

func writePrivate(path string, content []byte) error { return renameio.WriteFile(path, content, 0o600) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
