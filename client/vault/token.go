package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	vault "github.com/hashicorp/vault/api"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	minRetryDelay, maxRetryDelay = 250 * time.Millisecond, 5 * time.Second
	callTimeout                  = 30 * time.Second
)

type token struct {
	Text      string
	Renewable bool
	// TTL is what it was given at its login, or zero if it never expires. The times are by the node's clock.
	TTL                time.Duration
	RenewAt, ExpiresAt time.Time
}

func (t token) hasExpired() bool { return t.TTL > 0 && time.Now().After(t.ExpiresAt) }

// granted returns the token as Vault has just described it. One that is near its greatest age is replaced rather than renewed.
func (t token) granted(auth *vault.SecretAuth, asked time.Time) token {
	left := time.Duration(auth.LeaseDuration) * time.Second
	t.Text, t.TTL = cmp.Or(auth.ClientToken, t.Text), cmp.Or(t.TTL, left)
	t.Renewable, t.RenewAt, t.ExpiresAt = auth.Renewable && left > t.TTL/2, asked.Add(left/2), asked.Add(left)
	if !t.Renewable {
		t.RenewAt = asked.Add(left * 4 / 5)
	}
	return t
}

// keep replaces the token only if Vault says that it is no good, or that it soon will not be. So no outage does.
func (s *session) keep(ctx context.Context) {
	for delay := minRetryDelay; ; {
		s.monitor.Lock()
		now := s.token
		s.monitor.Unlock()
		if now.Text != "" && (now.TTL == 0 || s.policy.AllowTokenExpiration) {
			s.monitor.Change(func() { s.token.TTL = 0 })
			return
		}
		if watch.Sleep(ctx, time.Until(now.RenewAt)); ctx.Err() != nil {
			return
		}
		next, err := s.refresh(ctx, now)
		s.monitor.Change(func() {
			if s.problem = err; err == nil {
				s.token = next
			}
		})
		if err != nil {
			s.handle.Logger().Debug("cannot get a token from Vault", "error", err)
			watch.Sleep(ctx, delay)
			delay = min(2*delay, maxRetryDelay)
			continue
		}
		if delay = minRetryDelay; next.Text == now.Text {
			_ = s.note.Save(next) // without it the next agent only renews it sooner
		}
	}
}

func (s *session) refresh(ctx context.Context, old token) (token, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := s.vault.Client(old.Text)
	if err != nil {
		return old, err
	}
	asked := time.Now()
	if old.Renewable {
		secret, err := client.Auth().Token().RenewSelfWithContext(ctx, 0)
		switch refusal, refused := errors.AsType[*vault.ResponseError](err); {
		case err == nil && secret != nil && secret.Auth != nil:
			return old.granted(secret.Auth, asked), nil
		case !refused || refusal.StatusCode != http.StatusForbidden && refusal.StatusCode != http.StatusBadRequest:
			return old, cmp.Or(outside.Worded(err), outside.ErrNoToken)
		}
	}
	signed, err := s.sign(ctx, s.alloc, s.task, workload.VaultIdentity)
	if err != nil {
		return old, fmt.Errorf("the servers have not signed the task's identity: %w", err)
	}
	auth, err := s.vault.LogIn(ctx, client, signed.Token, s.policy.Role)
	if err != nil {
		return old, err
	}
	return token{}.granted(auth, asked), nil
}
