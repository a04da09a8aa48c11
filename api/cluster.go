package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// JoinTokenRequest asks for a join token. By default it is for one client, within an hour.
type JoinTokenRequest struct {
	Server bool
	TTL    TTL
	Uses   int
}

// JoinToken lets machines join the cluster.
type JoinToken struct {
	// Token is an Invitation as text. It is shown only once.
	Token          string
	Server         bool
	Uses           int
	ExpirationTime time.Time
}

// Invitation is all that a machine needs to find a cluster, to trust it, and to be trusted.
type Invitation struct {
	// Address is the host and port of a server's HTTP API.
	Address string `json:"a"`
	Region  string `json:"r"`
	// Pin is the SHA-256 sum of the authority's certificate.
	Pin    []byte `json:"p"`
	Secret string `json:"s"`
	Server bool   `json:"v,omitempty"`
}

const invitationPrefix = "pannier1."

// Text returns the invitation as one word, which a shell takes as it is.
func (i Invitation) Text() (string, error) {
	encoded, err := json.Marshal(i)
	return invitationPrefix + base64.RawURLEncoding.EncodeToString(encoded), err
}

// ParseInvitation undoes Text. Its error does not repeat the token.
func ParseInvitation(text string) (Invitation, error) {
	var i Invitation
	body, ok := strings.CutPrefix(strings.TrimSpace(text), invitationPrefix)
	if !ok {
		return i, fmt.Errorf("that is not a join token: `pannier cluster token` prints one, which starts with %q", invitationPrefix)
	}
	decoded, err := base64.RawURLEncoding.DecodeString(body)
	if err != nil || json.Unmarshal(decoded, &i) != nil || i.Address == "" || i.Secret == "" {
		return Invitation{}, errors.New("the join token is damaged or cut short: copy it again")
	}
	return i, nil
}

// Authority holds the certificate of the cluster's authority, as PEM.
type Authority struct{ Certificate string }

// JoinRequest asks for a certificate.
type JoinRequest struct {
	// Secret is the Invitation's.
	Secret string
	// PublicKey is PKIX, in DER.
	PublicKey []byte
	// IPs are those of the agent's HTTP port.
	IPs []string
	// NodeID and NodeSecret are empty for a server.
	NodeID, NodeSecret string
}

// JoinReply is what an agent's file needs. Certificates and keys are PEM.
type JoinReply struct {
	Certificate string
	// AuthorityKey is given only to a server.
	AuthorityKey string `json:",omitempty"`
	// Servers are their RPC addresses.
	Servers    []string
	Datacenter string
	MinQuorum  uint
}

// CreateJoinToken makes a join token.
func (c *Client) CreateJoinToken(ctx context.Context, request JoinTokenRequest) (*JoinToken, error) {
	return send[*JoinToken](ctx, c, http.MethodPut, path("cluster", "token"), request)
}

// RevokeJoinTokens ends every join token.
func (c *Client) RevokeJoinTokens(ctx context.Context) error {
	return c.do(ctx, http.MethodDelete, path("cluster", "tokens"), nil)
}

// Authority reads the certificate of the cluster's authority.
func (c *Client) Authority(ctx context.Context) (Authority, error) {
	return send[Authority](ctx, c, http.MethodGet, path("cluster", "authority"), nil)
}

// Join uses a join token.
func (c *Client) Join(ctx context.Context, request JoinRequest) (JoinReply, error) {
	return send[JoinReply](ctx, c, http.MethodPut, path("cluster", "join"), request)
}
