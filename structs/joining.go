package structs

import (
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// CertificateLifetime is how long a certificate lasts that the cluster signs.
const CertificateLifetime = 90 * 24 * time.Hour

// certificateMemory outlasts such a certificate, by any server's clock.
const certificateMemory = CertificateLifetime + 24*time.Hour

// JoinToken lets machines get a certificate. Only a hash of its secret is stored.
type JoinToken struct {
	SecretHash string
	Server     bool
	ExpiresAt  time.Time
	// Used counts up to Uses.
	Uses, Used int
}

// Admits returns nil if the token, which may be nil, can get a certificate.
func (t *JoinToken) Admits(now time.Time) error {
	const advice = "make another with `pannier cluster token`"
	switch {
	case t == nil:
		return errs.Errorf(errs.Denied, "this cluster does not know the join token: %s", advice)
	case !now.Before(t.ExpiresAt):
		return errs.Errorf(errs.Denied, "the join token expired at %s: %s", t.ExpiresAt.UTC().Format(time.RFC3339), advice)
	case t.Used >= t.Uses:
		return errs.Errorf(errs.Denied, "the join token is used up: %s", advice)
	}
	return nil
}

// Revocation records that a purge has ended a node's certificate.
type Revocation struct {
	Node NodeID
	At   time.Time
}

// Lapsed reports whether the certificate has run out by itself.
func (r *Revocation) Lapsed(now time.Time) bool { return now.Sub(r.At) > certificateMemory }

// Refusal is the answer to the node.
func (r *Revocation) Refusal() error {
	return &errs.Error{Class: errs.Denied, Reason: errs.ReasonRevoked, Message: "node " + r.Node.Short() +
		" was purged, which ended its certificate. To bring the machine back, stop its agent, and run `pannier node reset-identity` and `pannier cluster join`"}
}

// MayHoldCertificate reports whether a down node could still connect with a certificate that a purge would end.
func (n *Node) MayHoldCertificate(now time.Time) bool {
	return n.Certified && now.Sub(n.StatusSince) <= certificateMemory
}
