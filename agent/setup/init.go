package setup

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/nomad/auth"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/shell"
)

const authorityLifetime = 25 * 365 * 24 * time.Hour

// Init prepares the first of a number of servers. It keeps an authority and a token that are in the folder already,
// so that the clients and the backups of a cluster that lost its servers fit the new one.
func Init(m Machine, servers uint) (Result, error) {
	again, err := m.check()
	switch {
	case err != nil:
		return Result{}, err
	case again && exists(m.serverDir()):
		return Result{}, errs.Errorf(errs.Conflict, "%s is set up already, with a server's data in %s: start its agent", m.Dir, m.DataDir)
	case exists(m.path(authorityFile)) && !exists(m.path(authorityKeyFile)):
		return Result{}, errs.Errorf(errs.Conflict, "%s is the folder of a client that has joined a cluster: choose another", m.Dir)
	}
	if err := m.makeFolders(); err != nil {
		return Result{}, err
	}
	authority, err := m.authority()
	if err != nil {
		return Result{}, err
	}
	usual := agentconfig.Default()
	own, err := tlsutil.NewCertificate(authority, tlsutil.GrantRequest(usual.Region, "", []net.IP{m.Bind.AsSlice()}))
	if err != nil {
		return Result{}, err
	}
	secret, address := m.adminSecret(), "https://"+netip.AddrPortFrom(m.Bind, uint16(usual.Ports.HTTP)).String()
	if err := cmp.Or(writePrivate(m.path(AdminFile), adminText(address, m.path(authorityFile), secret)), auth.LeaveFirstToken(m.serverDir(), secret)); err != nil {
		return Result{}, err
	}
	cluster := clusterSettings{Region: usual.Region, Datacenter: usual.Datacenter}
	if servers > 1 {
		cluster.MinQuorum = servers
	}
	result, err := m.write(cluster, authority, own)
	result.AdminFile = m.path(AdminFile)
	return result, err
}

func (m *Machine) authority() (tlsutil.Pair, error) {
	if !exists(m.path(authorityFile)) {
		return tlsutil.NewAuthority("Pannier cluster authority", authorityLifetime)
	}
	kept, err := tlsutil.LoadAuthority(m.path(authorityFile), m.path(authorityKeyFile))
	if err != nil {
		return tlsutil.Pair{}, err
	}
	return kept.Pair(), nil
}

var adminToken = regexp.MustCompile(`(?m)^export PANNIER_TOKEN=([0-9a-f-]{36})\s*$`)

func (m *Machine) adminSecret() string {
	text, _ := os.ReadFile(m.path(AdminFile)) // with no file there is no token to keep
	if kept := adminToken.FindSubmatch(text); kept != nil {
		return string(kept[1])
	}
	return uuid.NewString()
}

func adminText(address, authority, secret string) []byte {
	return fmt.Appendf(nil, `# Whoever reads this file may do anything in the cluster.
export PANNIER_ADDR=%s
export PANNIER_CACERT=%s
export PANNIER_TOKEN=%s
# The same, for programs that were made for Nomad.
export NOMAD_ADDR="$PANNIER_ADDR" NOMAD_CACERT="$PANNIER_CACERT" NOMAD_TOKEN="$PANNIER_TOKEN"
`, shell.Quote(address), shell.Quote(authority), secret)
}
