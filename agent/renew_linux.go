package agent

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/pannier-io/pannier/internal/tlsutil"
)

const (
	// renewCheck is short, since the wall clock may jump, and a renewal may fail.
	renewCheck  = time.Minute
	cannotRenew = "cannot renew the certificate yet"
)

// startRenewal keeps a certificate that the cluster signed from running out.
func (a *Agent) startRenewal() error {
	a.run(func(ctx context.Context) error {
		for {
			if err := a.renewIfDue(ctx); err != nil && ctx.Err() == nil {
				a.logger.Warn(cannotRenew, "expires", a.credentials.Certificate().NotAfter, "error", err)
			}
			select {
			case <-time.After(renewCheck):
			case <-ctx.Done():
				return nil
			}
		}
	})
	return nil
}

func (a *Agent) renewIfDue(ctx context.Context) error {
	present, ips := a.credentials.Certificate(), a.httpIPs()
	grant := tlsutil.GrantOf(present)
	if grant == nil || !tlsutil.NeedsRenewal(present, time.Now()) && (covers(present, ips) || a.askedForIPs) {
		return nil
	}
	key, err := tlsutil.NewKey()
	if err != nil {
		return err
	}
	certificate, err := a.sign(ctx, grant, key.Public, ips)
	if err == nil {
		err = a.credentials.Replace(tlsutil.Pair{Certificate: certificate, Key: key.Private})
	}
	if err != nil {
		return err
	}
	a.askedForIPs = true
	a.logger.Info("renewed the certificate", "expires", a.credentials.Certificate().NotAfter)
	return nil
}

func (a *Agent) sign(ctx context.Context, grant *tlsutil.Grant, publicKey []byte, ips []net.IP) ([]byte, error) {
	switch {
	case grant.Node == "" && a.authority != nil:
		return a.authority.Sign(publicKey, tlsutil.GrantRequest(a.config.Region, "", ips))
	case grant.Node == "" || a.client == nil:
		return nil, errors.New("a server renews its own, and needs tls.ca_key_file for that")
	}
	var addresses []string
	for _, ip := range ips {
		addresses = append(addresses, ip.String())
	}
	return a.client.RenewCertificate(ctx, publicKey, addresses)
}

// httpIPs returns those at which people reach the agent.
func (a *Agent) httpIPs() (ips []net.IP) {
	for _, address := range append([]string{a.config.Listen.AdvertiseHTTP}, a.config.Listen.HTTP...) {
		host, _, _ := net.SplitHostPort(address)
		if ip := net.ParseIP(host); ip != nil && !ip.IsUnspecified() && !slices.ContainsFunc(ips, ip.Equal) {
			ips = append(ips, ip)
		}
	}
	return ips
}

func covers(certificate *x509.Certificate, ips []net.IP) bool {
	return !slices.ContainsFunc(ips, func(ip net.IP) bool { return certificate.VerifyHostname(ip.String()) != nil })
}
