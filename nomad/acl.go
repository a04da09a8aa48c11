package nomad

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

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

// PutACLPolicy adds or replaces a policy, whose rules the caller has checked.
func (s *Server) PutACLPolicy(ctx context.Context, policy *acl.Policy) (uint64, error) {
	return s.commitIndex(ctx, &state.PutPolicy{Policy: *policy})
}

// DeleteACLPolicy removes a policy.
func (s *Server) DeleteACLPolicy(ctx context.Context, name string) (uint64, error) {
	return s.commitIndex(ctx, &state.DeletePolicy{Name: name})
}

// BootstrapACL makes the first management token, with the secret if one is given.
func (s *Server) BootstrapACL(ctx context.Context, secret string) (*acl.Token, string, error) {
	if secret == "" {
		secret = uuid.NewString()
	} else if uuid.Validate(secret) != nil {
		return nil, "", errs.Errorf(errs.Invalid, "the bootstrap secret must be a UUID")
	}
	token := acl.Token{Name: "Bootstrap Token", Management: true, Global: true}
	return s.issueToken(ctx, &state.PutToken{Token: token, Bootstrap: true, ResetIndex: s.bootstrapResetIndex()}, secret)
}

func (s *Server) bootstrapResetIndex() uint64 {
	if s.config.DataDir == "" {
		return 0
	}
	text, _ := os.ReadFile(filepath.Join(s.config.DataDir, bootstrapResetFile))
	index, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return index
}

// CreateACLToken makes a token, and returns its secret, which is not kept. With
// a ttl it expires that long from now, and otherwise as it says.
func (s *Server) CreateACLToken(ctx context.Context, token acl.Token, ttl time.Duration) (*acl.Token, string, error) {
	if ttl != 0 {
		token.ExpiresAt = s.now().Add(ttl)
	}
	return s.issueToken(ctx, &state.PutToken{Token: token}, uuid.NewString())
}

func (s *Server) issueToken(ctx context.Context, cmd *state.PutToken, secret string) (*acl.Token, string, error) {
	cmd.Token.AccessorID, cmd.Token.SecretHash = uuid.NewString(), structs.HashSecret(secret)
	token, err := s.putToken(ctx, cmd)
	if err != nil {
		return nil, "", err
	}
	return token, secret, nil
}

// UpdateACLToken changes a token's name, type and policies.
func (s *Server) UpdateACLToken(ctx context.Context, token acl.Token) (*acl.Token, error) {
	s.tokenEdits.Lock()
	defer s.tokenEdits.Unlock()
	old, err := s.needToken(token.AccessorID)
	if err != nil {
		return nil, err
	}
	next := *old
	next.Name, next.Management, next.Policies = token.Name, token.Management, token.Policies
	return s.putToken(ctx, &state.PutToken{Token: next})
}

func (s *Server) putToken(ctx context.Context, cmd *state.PutToken) (*acl.Token, error) {
	if err := validateToken(&cmd.Token); err != nil {
		return nil, err
	}
	changes, err := s.commit(ctx, cmd)
	if err != nil {
		return nil, err
	}
	return changes.Tokens[0].After, nil
}

func validateToken(token *acl.Token) error {
	switch {
	case len(token.Name) > maxTokenName:
		return errs.Errorf(errs.Invalid, "a token's Name may be %d bytes long", maxTokenName)
	case token.Management && len(token.Policies) > 0:
		return errs.Errorf(errs.Invalid, "a management token cannot have Policies")
	case !token.Management && (len(token.Policies) == 0 || len(token.Policies) > maxTokenPolicies):
		return errs.Errorf(errs.Invalid, "a client token needs from 1 to %d Policies", maxTokenPolicies)
	}
	for _, name := range token.Policies {
		if err := structs.ValidateID("policy name", name); err != nil {
			return err
		}
	}
	return nil
}

// DeleteACLToken revokes a token.
func (s *Server) DeleteACLToken(ctx context.Context, accessor string) (uint64, error) {
	s.tokenEdits.Lock()
	defer s.tokenEdits.Unlock()
	if _, err := s.needToken(accessor); err != nil {
		return 0, err
	}
	return s.commitIndex(ctx, &state.DeleteTokens{Accessors: []string{accessor}})
}

func (s *Server) needToken(accessor string) (*acl.Token, error) {
	token := s.State().Snapshot().Token(accessor)
	if token == nil {
		return nil, errs.Errorf(errs.NotFound, "ACL token %.140q not found", accessor)
	}
	return token, nil
}

// ResolveToken returns the token that has the secret, or ErrDenied if none has or it has expired.
func (s *Server) ResolveToken(secret string) (*acl.Token, error) {
	switch token := s.State().Snapshot().TokenBySecret(secret); {
	case token == nil:
		return nil, errs.Errorf(errs.Denied, "ACL token not found")
	case s.expired(token):
		return nil, errs.Errorf(errs.Denied, "ACL token expired")
	default:
		return token, nil
	}
}

func (s *Server) expired(token *acl.Token) bool {
	return !token.ExpiresAt.IsZero() && !s.now().Before(token.ExpiresAt)
}
