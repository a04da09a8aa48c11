// Package outside makes clients of the Consul and the Vault that the agent's file names. It looks for no others.
package outside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/consul-template/dependency"
	consul "github.com/hashicorp/consul/api"
	vault "github.com/hashicorp/vault/api"
)

// Consul is an agent of Consul's. With no Address there is none.
type Consul struct {
	Address, Token string
	// Auth is USER:PASSWORD, or empty.
	Auth, Namespace           string
	SSL, VerifySSL            bool
	CAFile, CertFile, KeyFile string
}

// AddTo gives the set its client of this Consul.
func (c Consul) AddTo(clients *dependency.ClientSet) error {
	user, password, _ := strings.Cut(c.Auth, ":")
	return clients.CreateConsulClient(&dependency.CreateConsulClientInput{
		Address: c.Address, Namespace: c.Namespace, Token: c.Token, AuthEnabled: c.Auth != "", AuthUsername: user, AuthPassword: password,
		SSLEnabled: c.SSL || strings.HasPrefix(c.Address, "https://"), SSLVerify: c.VerifySSL, SSLCACert: c.CAFile, SSLCert: c.CertFile, SSLKey: c.KeyFile,
	})
}

// Client returns one, and a function that closes its idle connections.
func (c Consul) Client() (_ *consul.Client, done func(), _ error) {
	clients := dependency.NewClientSet()
	if err := c.AddTo(clients); err != nil {
		return nil, nil, err
	}
	return clients.Consul(), clients.Stop, nil
}

// Vault is a server of Vault's. With no Address there is none.
type Vault struct {
	Address, Namespace string
	// LoginPath is where its method for JSON web tokens is mounted. DefaultRole may be empty.
	LoginPath, DefaultRole                        string
	CAFile, CAPath, CertFile, KeyFile, ServerName string
	SkipVerify                                    bool
}

// In returns the same Vault with the namespace, unless that is empty.
func (v Vault) In(namespace string) Vault {
	v.Namespace = cmp.Or(namespace, v.Namespace)
	return v
}

// AddTo gives the set its client of this Vault, which has the token or none.
func (v Vault) AddTo(clients *dependency.ClientSet, token string) error {
	err := clients.CreateVaultClient(&dependency.CreateVaultClientInput{
		Address: v.Address, Namespace: v.Namespace, SSLEnabled: strings.HasPrefix(v.Address, "https://"), SSLVerify: !v.SkipVerify,
		SSLCACert: v.CAFile, SSLCAPath: v.CAPath, SSLCert: v.CertFile, SSLKey: v.KeyFile, ServerName: v.ServerName, TransportDisableKeepAlives: true,
	})
	if err == nil {
		clients.Vault().SetToken(token) // never the one in the agent's environment
		clients.Vault().SetMaxRetries(0)
	}
	return err
}

// Client returns one that keeps no connection open.
func (v Vault) Client(token string) (*vault.Client, error) {
	clients := dependency.NewClientSet()
	if err := v.AddTo(clients, token); err != nil {
		return nil, err
	}
	return clients.Vault(), nil
}

// ErrNoToken is for a reply of Vault's that should have had one.
var ErrNoToken = errors.New("the reply holds no token")

// LogIn trades a signed identity for a token. The role may be empty.
func (v Vault) LogIn(ctx context.Context, client *vault.Client, identity, role string) (*vault.SecretAuth, error) {
	client.ClearToken()
	secret, err := client.Logical().WriteWithContext(ctx, "auth/"+v.LoginPath+"/login", map[string]any{"jwt": identity, "role": cmp.Or(role, v.DefaultRole)})
	if err != nil || secret == nil || secret.Auth == nil {
		return nil, fmt.Errorf("the login at auth/%s has failed: %w", v.LoginPath, cmp.Or(Worded(err), ErrNoToken))
	}
	return secret.Auth, nil
}

// Worded puts a refusal of Vault's on one line.
func Worded(err error) error {
	if refusal, ok := errors.AsType[*vault.ResponseError](err); ok {
		return fmt.Errorf("%s (status %d)", strings.Join(strings.Fields(strings.Join(refusal.Errors, "; ")), " "), refusal.StatusCode)
	}
	return err
}
