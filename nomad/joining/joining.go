// Package joining lets machines into the cluster: it makes join tokens, and signs and renews certificates.
package joining

import (
	"context"
	"crypto/rand"
	"net"
	"slices"
	"time"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	maxTokenTTL = 365 * 24 * time.Hour
	// maxServerTokenTTL is short, since such a token gives the authority's key.
	maxServerTokenTTL = 7 * 24 * time.Hour
	maxTokenUses      = 10_000
	maxIPs            = 4
)

// Config is what the service knows of its server.
type Config struct {
	Region string
	// Authority is nil on a server that signs nothing.
	Authority *tlsutil.Authority
	// Servers returns their RPC addresses.
	Servers func() []string
}

// Service serves the requests of machines that join, and of those who let them.
type Service struct {
	cluster leader.Cluster
	config  Config
}

// New returns the service of one server, and has the router bring it the nodes' renewals.
func New(cluster leader.Cluster, router *routing.Router, config Config) *Service {
	s := &Service{cluster, config}
	routing.NodeCall[wire.RenewRequest, wire.RenewReply]{
		Method: wire.Renew, Serve: s.renew,
		Identity:  func(r *wire.RenewRequest) wire.Identity { return r.Identity },
		Certified: func(r *wire.RenewRequest) *bool { return &r.Certified },
	}.Handle(router)
	return s
}

// Authority returns the cluster's, or an errs.Conflict if this server lacks its key.
func (s *Service) Authority() (*tlsutil.Authority, error) {
	if s.config.Authority == nil {
		return nil, errs.Errorf(errs.Conflict, "this cluster signs no certificates: make it with `pannier cluster init`, or set tls.ca_key_file on every server")
	}
	return s.config.Authority, nil
}

// CreateToken makes a join token, and returns its secret, which is not kept.
func (s *Service) CreateToken(ctx context.Context, server bool, ttl time.Duration, uses int) (structs.JoinToken, string, error) {
	secret := rand.Text()
	token := structs.JoinToken{SecretHash: structs.HashSecret(secret), Server: server, ExpiresAt: s.cluster.Now().Add(ttl), Uses: uses}
	_, err := s.Authority()
	switch {
	case err != nil:
	case ttl <= 0 || ttl > maxTokenTTL || server && ttl > maxServerTokenTTL:
		err = errs.Errorf(errs.Invalid, "a join token's TTL must be above zero, and at most a year or, for a server, a week")
	case uses < 1 || uses > maxTokenUses:
		err = errs.Errorf(errs.Invalid, "a join token's Uses must be from 1 to %d", maxTokenUses)
	default:
		_, err = s.cluster.Commit(ctx, &state.PutJoinToken{Token: token})
	}
	return token, secret, err
}

// RevokeTokens ends every join token. Machines that have joined are not touched.
func (s *Service) RevokeTokens(ctx context.Context) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.DeleteJoinTokens{}))
}

// Applicant is a machine that asks to join.
type Applicant struct {
	TokenSecret string
	PublicKey   []byte
	IPs         []string
	// Identity is empty for a server.
	Identity wire.Identity
}

// Join returns the applicant's certificate. Only a request that succeeds uses the token.
func (s *Service) Join(ctx context.Context, a Applicant) ([]byte, error) {
	snap := s.cluster.Snapshot()
	use := &state.UseJoinToken{SecretHash: structs.HashSecret(a.TokenSecret)}
	token := snap.JoinToken(use.SecretHash)
	if err := token.Admits(s.cluster.Now()); err != nil {
		return nil, err
	}
	if err := checkIdentity(snap, token, a.Identity); err != nil {
		return nil, err
	}
	certificate, err := s.sign(a.Identity.Node, a.PublicKey, a.IPs)
	if err != nil {
		return nil, err
	}
	if _, err := s.cluster.Commit(ctx, use); err != nil {
		return nil, err
	}
	return certificate, nil
}

// checkIdentity lets a node that the cluster knows join again, if it shows its secret.
func checkIdentity(snap *state.Snapshot, token *structs.JoinToken, identity wire.Identity) error {
	switch asServer := identity.Node == ""; {
	case token.Server && asServer:
		return nil
	case token.Server:
		return errs.Errorf(errs.Invalid, "the join token is for a server, which has no NodeID")
	case asServer:
		return errs.Errorf(errs.Denied, "the join token is for a client, which must give its NodeID")
	}
	if err := structs.ValidateID("node ID", string(identity.Node)); err != nil {
		return err
	}
	if _, err := routing.Authenticate(snap, identity); errs.ClassOf(err) == errs.Denied {
		return err
	}
	return snap.CheckNotRevoked(identity.Node)
}

// renew serves only a node that is up. So one that stays down loses its certificate, and can then be forgotten.
func (s *Service) renew(_ context.Context, term leader.Term, r *wire.RenewRequest) (*wire.RenewReply, error) {
	node, err := routing.Authenticate(term.Snapshot(), r.Identity)
	switch {
	case err != nil:
		return nil, err
	case !r.Certified:
		return nil, errs.Errorf(errs.Denied, "the cluster renews only the certificates that it signed")
	case node.Status != structs.NodeReady:
		return nil, errs.Errorf(errs.Conflict, "node %s is down", node.ID.Short())
	}
	certificate, err := s.sign(node.ID, r.PublicKey, r.IPs)
	return &wire.RenewReply{Certificate: certificate}, err
}

func (s *Service) sign(node structs.NodeID, publicKey []byte, addresses []string) ([]byte, error) {
	authority, err := s.Authority()
	if err != nil {
		return nil, err
	}
	if len(addresses) > maxIPs {
		return nil, errs.Errorf(errs.Invalid, "a certificate may have %d IP addresses", maxIPs)
	}
	var ips []net.IP
	for _, address := range addresses {
		ip := net.ParseIP(address)
		if ip == nil {
			return nil, errs.Errorf(errs.Invalid, "%.60q is not an IP address", address)
		}
		if node == "" || !s.isTaken(ip, node) {
			ips = append(ips, ip)
		}
	}
	return authority.Sign(publicKey, tlsutil.GrantRequest(s.config.Region, node, ips))
}

// isTaken reports whether the address is a server's, or that of another node that is up. With it, a client could take the tokens that people send there.
func (s *Service) isTaken(ip net.IP, by structs.NodeID) bool {
	isAt := func(address string) bool {
		host, _, _ := net.SplitHostPort(address)
		return ip.Equal(net.ParseIP(host))
	}
	for other := range s.cluster.Snapshot().Nodes(state.Page{}) {
		if other.ID != by && other.Status == structs.NodeReady && isAt(other.Info.HTTPAddr) {
			return true
		}
	}
	return slices.ContainsFunc(s.config.Servers(), isAt)
}
