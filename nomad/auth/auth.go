// Package auth keeps ACL policies, roles and tokens.
package auth

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	maxTokenName     = 256
	maxTokenPolicies = 256
	// bootstrapResetFile, in the leader's folder, holds the reset index of the last bootstrap, and allows another.
	bootstrapResetFile = "acl-bootstrap-reset"
)

// Service serves the requests about policies and tokens.
type Service struct {
	cluster leader.Cluster
	keys    *keyring.Service
	dataDir string
	// tokenEdits keeps an update from bringing back a token that is being deleted.
	tokenEdits sync.Mutex
}

// New takes the server's folder, or "" if it has none.
func New(cluster leader.Cluster, keys *keyring.Service, dataDir string) *Service {
	return &Service{cluster: cluster, keys: keys, dataDir: dataDir}
}

// PutPolicy adds or replaces a policy, whose rules the caller has checked.
func (s *Service) PutPolicy(ctx context.Context, policy *acl.Policy) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.PutPolicy{Policy: *policy}))
}

// DeletePolicy removes a policy.
func (s *Service) DeletePolicy(ctx context.Context, name string) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.DeletePolicy{Name: name}))
}

// Bootstrap makes the first management token, with the secret if one is given.
func (s *Service) Bootstrap(ctx context.Context, secret string) (*acl.Token, string, error) {
	if HasFirstToken(s.dataDir) {
		return nil, "", errFirstTokenWaits
	}
	if secret == "" {
		secret = uuid.NewString()
	} else if uuid.Validate(secret) != nil {
		return nil, "", errs.Errorf(errs.Invalid, "the bootstrap secret must be a UUID")
	}
	return s.issueToken(ctx, &state.PutToken{Token: bootstrapToken(), Bootstrap: true, ResetIndex: s.bootstrapResetIndex()}, secret)
}

func bootstrapToken() acl.Token {
	return acl.Token{Name: "Bootstrap Token", Management: true, Global: true}
}

func (s *Service) bootstrapResetIndex() uint64 {
	if s.dataDir == "" {
		return 0
	}
	text, _ := os.ReadFile(filepath.Join(s.dataDir, bootstrapResetFile))
	index, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return index
}

// CreateToken makes a token, and returns its secret. With
// a ttl it expires that long from now, and otherwise as it says.
func (s *Service) CreateToken(ctx context.Context, token acl.Token, ttl time.Duration) (*acl.Token, string, error) {
	if ttl != 0 {
		token.ExpiresAt = s.cluster.Now().Add(ttl)
	}
	secret := uuid.NewString()
	if s.cluster.Snapshot().Format() >= state.SealingFormat {
		token.Secret = structs.Secrets{acl.SecretKey: secret}
	}
	return s.issueToken(ctx, &state.PutToken{Token: token}, secret)
}

// SecretOf returns a token's secret, or "" if that was not kept, or its key is lost.
func (s *Service) SecretOf(token *acl.Token) string {
	opened, _ := keyring.Open(s.keys, token.Secret)
	if structs.HashSecret(opened[acl.SecretKey]) != token.SecretHash {
		return ""
	}
	return opened[acl.SecretKey]
}

// PutRole replaces a role that has an ID, and adds one that has none.
func (s *Service) PutRole(ctx context.Context, role acl.Role) (*acl.Role, error) {
	switch err := structs.ValidateID("role name", role.Name); {
	case err != nil:
		return nil, err
	case uuid.Validate(role.Name) == nil:
		return nil, errs.Errorf(errs.Invalid, "a role's Name cannot be a UUID")
	case len(role.Description) > maxTokenName:
		return nil, errs.Errorf(errs.Invalid, "a role's Description may be %d bytes long", maxTokenName)
	case len(role.Policies) == 0 || len(role.Policies) > maxTokenPolicies:
		return nil, errs.Errorf(errs.Invalid, "a role needs from 1 to %d Policies", maxTokenPolicies)
	}
	cmd := &state.PutRole{Role: role, Update: role.ID != ""}
	cmd.Role.ID = cmp.Or(role.ID, uuid.NewString())
	if _, err := s.cluster.Commit(ctx, cmd); err != nil {
		return nil, err
	}
	return cmp.Or(s.cluster.Snapshot().Role(cmd.Role.ID), &cmd.Role), nil
}

// DeleteRole removes a role.
func (s *Service) DeleteRole(ctx context.Context, id string) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.DeleteRole{ID: id}))
}

func (s *Service) issueToken(ctx context.Context, cmd *state.PutToken, secret string) (*acl.Token, string, error) {
	cmd.Token.AccessorID, cmd.Token.SecretHash = uuid.NewString(), structs.HashSecret(secret)
	token, err := s.putToken(ctx, cmd)
	if err != nil {
		return nil, "", err
	}
	return token, secret, nil
}

// UpdateToken changes a token's name, type, policies and roles.
func (s *Service) UpdateToken(ctx context.Context, token acl.Token) (*acl.Token, error) {
	s.tokenEdits.Lock()
	defer s.tokenEdits.Unlock()
	old, err := s.needToken(token.AccessorID)
	if err != nil {
		return nil, err
	}
	next := *old.WithoutSecret()
	next.Name, next.Management, next.Policies, next.Roles = token.Name, token.Management, token.Policies, token.Roles
	return s.putToken(ctx, &state.PutToken{Token: next})
}

func (s *Service) putToken(ctx context.Context, cmd *state.PutToken) (*acl.Token, error) {
	if err := validateToken(&cmd.Token); err != nil {
		return nil, err
	}
	changes, err := s.cluster.Commit(ctx, cmd)
	if err != nil {
		return nil, err
	}
	return changes.Tokens[0].After, nil
}

func validateToken(token *acl.Token) error {
	switch granted := len(token.Policies) + len(token.Roles); {
	case len(token.Name) > maxTokenName:
		return errs.Errorf(errs.Invalid, "a token's Name may be %d bytes long", maxTokenName)
	case token.Management && granted > 0:
		return errs.Errorf(errs.Invalid, "a management token cannot have Policies or Roles")
	case !token.Management && (granted == 0 || granted > maxTokenPolicies):
		return errs.Errorf(errs.Invalid, "a client token needs from 1 to %d Policies and Roles", maxTokenPolicies)
	}
	for _, name := range token.Policies {
		if err := structs.ValidateID("policy name", name); err != nil {
			return err
		}
	}
	return nil
}

// DeleteToken revokes a token.
func (s *Service) DeleteToken(ctx context.Context, accessor string) (uint64, error) {
	s.tokenEdits.Lock()
	defer s.tokenEdits.Unlock()
	if _, err := s.needToken(accessor); err != nil {
		return 0, err
	}
	return leader.Index(s.cluster.Commit(ctx, &state.DeleteTokens{Accessors: []string{accessor}}))
}

func (s *Service) needToken(accessor string) (*acl.Token, error) {
	token := s.cluster.Snapshot().Token(accessor)
	if token == nil {
		return nil, errs.Errorf(errs.NotFound, "ACL token %.140q not found", accessor)
	}
	return token, nil
}

// ResolveToken returns the token that has the secret, or errs.Denied if none has or it has expired.
func (s *Service) ResolveToken(secret string) (*acl.Token, error) {
	switch token := s.cluster.Snapshot().TokenBySecret(secret); {
	case token == nil:
		return nil, errs.Errorf(errs.Denied, "ACL token not found")
	case token.Expired(s.cluster.Now()):
		return nil, errs.Errorf(errs.Denied, "ACL token expired")
	default:
		return token, nil
	}
}
