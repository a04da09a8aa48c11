package renderer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"time"

	"github.com/hashicorp/consul-template/dependency"
	vault "github.com/hashicorp/vault/api"

	"github.com/pannier-io/pannier/client/internal/watch"
)

// leaseOf reports whether Vault has issued the value. The library would replace it after any failure to renew it, or a restart.
func leaseOf(d dependency.Dependency, value any) (Lease, bool) {
	lease, life := Lease{Query: d.String()}, time.Duration(0)
	switch issued := value.(type) {
	case dependency.PemEncoded:
		lease.Certificate = &issued
		if block, _ := pem.Decode([]byte(issued.Cert)); block != nil {
			if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
				life = time.Until(certificate.NotAfter)
			}
		}
	case *dependency.Secret:
		if _, written := d.(*dependency.VaultWriteQuery); !written && issued.LeaseID == "" {
			return Lease{}, false
		}
		lease.Secret, _ = json.Marshal(issued) // it came from JSON
		life = lifeOf(issued)
	default:
		return Lease{}, false
	}
	lease.ReplaceAt = time.Now().Add(max(time.Duration(float64(cmp.Or(life, rereadAfter))*replaceAt), time.Second))
	return lease, true
}

func lifeOf(secret *dependency.Secret) time.Duration {
	if number, ok := secret.Data["expiration"].(json.Number); ok && secret.Data["certificate"] != nil {
		at, _ := number.Int64()
		return time.Until(time.Unix(at, 0))
	}
	if secret.Auth != nil {
		return time.Duration(secret.Auth.LeaseDuration) * time.Second
	}
	return time.Duration(secret.LeaseDuration) * time.Second
}

func (l Lease) secret() *dependency.Secret {
	secret, decoder := &dependency.Secret{}, json.NewDecoder(bytes.NewReader(l.Secret))
	decoder.UseNumber()
	_ = decoder.Decode(secret) // leaseOf wrote it
	return secret
}

func (l Lease) value() any {
	if l.Certificate != nil {
		return *l.Certificate
	}
	return l.secret()
}

// hold returns once the lease has to be replaced: when Vault refuses to renew it, or it nears its greatest age.
func (q *queries) hold(ctx context.Context, lease Lease) {
	secret := lease.secret()
	full := lifeOf(secret)
	for renewable := secret.Renewable || secret.Auth != nil && secret.Auth.Renewable; renewable && ctx.Err() == nil; {
		left, err := q.renew(ctx, secret)
		refusal, refused := errors.AsType[*vault.ResponseError](err)
		switch {
		case refused && refusal.StatusCode < http.StatusInternalServerError && refusal.StatusCode != http.StatusTooManyRequests:
			// A token may not be allowed to renew what it has read, which then lasts as it is.
			renewable = false
		case err != nil:
			watch.Sleep(ctx, min(maxRetryDelay, max(full/10, pace)))
		default:
			lease.ReplaceAt = time.Now().Add(time.Duration(float64(left) * replaceAt))
			if renewable = left > full/2; renewable {
				watch.Sleep(ctx, left/2)
			}
		}
	}
	watch.Sleep(ctx, time.Until(lease.ReplaceAt))
}

func (q *queries) renew(ctx context.Context, secret *dependency.Secret) (left time.Duration, err error) {
	var renewed *vault.Secret
	if secret.Auth != nil {
		renewed, err = q.clients.Vault().Auth().Token().RenewTokenAsSelfWithContext(ctx, secret.Auth.ClientToken, 0)
	} else {
		renewed, err = q.clients.Vault().Sys().RenewWithContext(ctx, secret.LeaseID, 0)
	}
	switch {
	case err != nil || renewed == nil:
		return 0, err
	case renewed.Auth != nil:
		return time.Duration(renewed.Auth.LeaseDuration) * time.Second, nil
	}
	return time.Duration(renewed.LeaseDuration) * time.Second, nil
}
