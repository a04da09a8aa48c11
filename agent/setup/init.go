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
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/shell"
)

const authorityLifetime = 25 * 365 * 24 * time.Hour

// Plan describes a new cluster.
type Plan struct {
	Servers uint
	// Recover keeps the authority and the token that are in the folder, so that the clients and the backups
	// of a cluster that lost its servers fit the new one.
	Recover bool
	// Authority, with Recover, is that of a backup. The folder then need have none.
	Authority *tlsutil.Pair
}

// check refuses to found a cluster that would take another's place unasked: its clients would be told that they have no work.
func (p Plan) check(m *Machine, found folder) error {
	hasData, hasAuthority := exists(m.serverDir()), exists(m.path(authorityFile))
	switch {
	case auth.OnlyFirstToken(m.serverDir()) && (!found.ours || found.old.BindAddr != m.Bind.String()):
		return nil // the last run was cut short, or had the wrong address
	case hasData && found.ours:
		return errs.Errorf(errs.Conflict, "%s is set up already, with a server's data in %s: start its agent", m.Dir, m.DataDir)
	case hasData && !found.ofLoneServer():
		return errs.Errorf(errs.Conflict, "%s holds the data of a server that may have peers: %s", m.serverDir(), securingGuide)
	case hasAuthority && !exists(m.path(authorityKeyFile)):
		return errs.Errorf(errs.Conflict, "%s is the folder of a client that has joined a cluster: choose another", m.Dir)
	case hasAuthority && !p.Recover:
		return errs.Errorf(errs.Conflict, "%s holds a cluster's authority. If any of its servers is left, just start this agent, which then joins them. "+
			"If none is, stop the clients, give -recover, and restore a backup", m.Dir)
	case p.Recover && !hasAuthority && p.Authority == nil:
		return errs.Errorf(errs.NotFound, "there is nothing to recover: give -repository, or copy a server's tls folder, and admin.env, to %s first", m.Dir)
	}
	return nil
}

// Init prepares the first server of a cluster.
func Init(m Machine, plan Plan) (Result, error) {
	found, err := m.check(true)
	if err == nil {
		err = plan.check(&m, found)
	}
	if err != nil {
		return Result{}, err
	}
	authority, err := m.authority(plan.Authority)
	if err == nil {
		err = m.makeFolders()
	}
	if err != nil {
		return Result{}, err
	}
	usual := found.others
	m.Datacenter = cmp.Or(m.Datacenter, usual.Datacenter)
	own, err := tlsutil.NewCertificate(authority, tlsutil.GrantRequest(usual.Region, "", []net.IP{m.Bind.AsSlice()}))
	if err != nil {
		return Result{}, err
	}
	secret, address := m.adminSecret(), "https://"+netip.AddrPortFrom(m.Bind, uint16(usual.Ports.HTTP)).String()
	if err := cmp.Or(writePrivate(m.path(AdminFile), adminText(address, m.path(authorityFile), secret)), auth.LeaveFirstToken(m.serverDir(), secret)); err != nil {
		return Result{}, err
	}
	cluster := clusterSettings{Region: usual.Region}
	if plan.Servers > 1 {
		cluster.MinQuorum = plan.Servers
	}
	result, err := m.write(cluster, authority, own)
	result.AdminFile = m.path(AdminFile)
	return result, err
}

// authority returns the folder's, that of a backup if one is given, or a new one. It never replaces one with another.
func (m *Machine) authority(saved *tlsutil.Pair) (tlsutil.Pair, error) {
	var kept *tlsutil.Authority
	var err error
	switch {
	case saved != nil && len(saved.Key) == 0:
		return tlsutil.Pair{}, errs.Errorf(errs.NotFound, "the backup has no authority, as its cluster did not come from `cluster init`: set the servers up as they were")
	case exists(m.path(authorityFile)):
		kept, err = tlsutil.LoadAuthority(m.path(authorityFile), m.path(authorityKeyFile))
	case saved != nil:
		kept, err = tlsutil.ParseAuthority(*saved)
	default:
		return tlsutil.NewAuthority("Pannier cluster authority", authorityLifetime)
	}
	if err != nil {
		return tlsutil.Pair{}, err
	}
	if saved != nil && kept.Pin().Find(saved.Certificate) == nil {
		return tlsutil.Pair{}, errs.Errorf(errs.Conflict, "%s holds another authority than the backup does: move its tls folder away", m.Dir)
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
