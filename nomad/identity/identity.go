// Package identity signs the tokens by which tasks say who they are, and checks those that are for the cluster itself.
package identity

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/uuid"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Algorithm is the one that every service which takes such tokens knows.
const Algorithm = jose.RS256

// Config is what a server is told of identities.
type Config struct {
	Region string
	// Issuer is empty for tokens that name none.
	Issuer string
	// VaultAudience and VaultTTL are for a task that does not declare its identity for Vault. They may be zero.
	VaultAudience []string
	VaultTTL      time.Duration
}

// Service is one server's.
type Service struct {
	cluster leader.Cluster
	keys    *keyring.Service
	config  Config
	// making is held while a signing key is made.
	making sync.Mutex
}

// New has the router bring the nodes' calls to the leader.
func New(cluster leader.Cluster, router *routing.Router, keys *keyring.Service, config Config) *Service {
	s := &Service{cluster: cluster, keys: keys, config: config}
	routing.NodeCall[wire.SignRequest, wire.SignReply]{
		Method: wire.SignIdentity, Identity: func(r *wire.SignRequest) wire.Identity { return r.Identity }, Serve: s.sign,
	}.Handle(router)
	return s
}

// Claims have Nomad's names, by which roles in Vault and elsewhere know a task.
type Claims struct {
	jwt.Claims
	Namespace      string          `json:"nomad_namespace"`
	JobID          string          `json:"nomad_job_id"`
	Alloc          structs.AllocID `json:"nomad_allocation_id"`
	Task           string          `json:"nomad_task"`
	VaultRole      string          `json:"vault_role,omitempty"`
	VaultNamespace string          `json:"vault_namespace,omitempty"`
}

// identityOf returns the task's identity of that name, with its defaults filled in.
func (c Config) identityOf(task *workload.Task, name string) (identity workload.Identity, found bool) {
	if i := slices.IndexFunc(task.Identities, func(i workload.Identity) bool { return i.Name == name }); i >= 0 {
		identity, found = task.Identities[i], true
	} else if name == workload.VaultIdentity && task.Vault != nil {
		identity, found = workload.Identity{Name: name, TTL: cmp.Or(c.VaultTTL, time.Hour)}, true
	}
	if name == workload.DefaultIdentity {
		identity.Audience = []string{workload.OwnAudience}
	} else if len(identity.Audience) == 0 {
		identity.Audience = c.vaultAudience()
	}
	return identity, found
}

func (c Config) vaultAudience() []string {
	if len(c.VaultAudience) > 0 {
		return c.VaultAudience
	}
	return []string{"vault.io"}
}

// SignForVault returns the token with which the leader logs in for a volume, a class or a repository.
func (s *Service) SignForVault(ctx context.Context, owner structs.SecretOwner, from *structs.SecretSource) (string, error) {
	signer, err := s.signer(ctx)
	if err != nil {
		return "", err
	}
	c, now := s.config, s.cluster.Now()
	return jwt.Signed(signer).Claims(Claims{Namespace: from.Namespace, JobID: owner.String(), VaultRole: from.Role, Claims: jwt.Claims{
		ID: uuid.NewString(), Issuer: c.Issuer, Audience: c.vaultAudience(), Subject: strings.Join([]string{c.Region, from.Namespace, owner.String()}, ":"),
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}}).Serialize()
}

func (c Config) claimsOf(alloc *workload.Allocation, task *workload.Task, identity workload.Identity, now time.Time) Claims {
	bearer := alloc.Bearer(task.Name)
	claims := Claims{Namespace: bearer.Namespace, JobID: bearer.JobID, Alloc: alloc.ID, Task: task.Name, Claims: jwt.Claims{
		ID: uuid.NewString(), Issuer: c.Issuer, Audience: identity.Audience, IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now),
		Subject: strings.Join([]string{c.Region, bearer.Namespace, bearer.JobID, bearer.Group, task.Name, identity.Name}, ":"),
	}}
	if identity.TTL > 0 {
		claims.Expiry = jwt.NewNumericDate(now.Add(identity.TTL))
	}
	if identity.Name == workload.VaultIdentity && task.Vault != nil {
		claims.VaultRole, claims.VaultNamespace = task.Vault.Role, task.Vault.Namespace
	}
	return claims
}

func (s *Service) sign(ctx context.Context, term leader.Term, r *wire.SignRequest) (*wire.SignReply, error) {
	// A deposed leader may not know that the allocation has ended, or has been placed.
	if err := term.Verify(ctx); err != nil {
		return nil, err
	}
	snap := term.Snapshot()
	if _, err := routing.Authenticate(snap, r.Identity); err != nil {
		return nil, err
	}
	alloc := snap.Alloc(r.Alloc)
	if alloc == nil || alloc.Node != r.Identity.Node || alloc.Status.Terminal() || alloc.Group().Task(r.Task) == nil {
		return nil, errs.Errorf(errs.Denied, "task %.140q of allocation %s does not run on node %s", r.Task, r.Alloc.Short(), r.Identity.Node.Short())
	}
	task := alloc.Group().Task(r.Task)
	identity, found := s.config.identityOf(task, r.Name)
	if !found {
		return nil, errs.Errorf(errs.Denied, "the task has no identity %.140q", r.Name)
	}
	signer, err := s.signer(ctx)
	if err != nil {
		return nil, err
	}
	token, err := jwt.Signed(signer).Claims(s.config.claimsOf(alloc, task, identity, term.Now())).Serialize()
	return &wire.SignReply{Token: token, TTL: identity.TTL}, err
}

// IsToken tells an identity from the secret of an ACL token.
func IsToken(secret string) bool { return strings.Count(secret, ".") == 2 }

// Verify returns the claims of a token that is for this cluster. It does not say whether the task still runs.
func (s *Service) Verify(token string) (*Claims, error) {
	refusal := errs.Errorf(errs.Denied, "the identity is not one that this cluster has signed for itself, or has expired")
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{Algorithm})
	if err != nil {
		return nil, refusal
	}
	for key := range s.cluster.Snapshot().SigningKeys() {
		if key.ID != parsed.Headers[0].KeyID {
			continue
		}
		var claims Claims
		public, err := x509.ParsePKIXPublicKey(key.Public)
		if err == nil && parsed.Claims(public, &claims) == nil && claims.Validate(jwt.Expected{AnyAudience: jwt.Audience{workload.OwnAudience}, Time: s.cluster.Now()}) == nil {
			return &claims, nil
		}
	}
	return nil, refusal
}
