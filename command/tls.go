package command

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"time"

	"github.com/pannier-io/pannier/internal/tlsutil"
)

// The files have Nomad's names, so that its guides and agent files fit.
const (
	authorityName = "nomad-agent-ca"
	certSuffix    = ".pem"
	keySuffix     = "-key.pem"
	maxDays       = 100 * 365
)

var tlsCACreate = &spec{
	name:     "tls ca create",
	summary:  "Make a certificate authority for a cluster",
	about:    "It writes nomad-agent-ca.pem and nomad-agent-ca-key.pem here. No agent needs the key: keep it elsewhere.",
	examples: []string{"tls ca create"},
	offline:  true,
	setup: func(f *flags) action {
		name := f.String("common-name", "Pannier Agent CA", "Call the authority `NAME`.")
		days := f.Uint("days", 5*365, "Make it valid for `N` days.")
		return func(c *call, _ []string) error {
			pair, err := tlsutil.NewAuthority(*name, lifetime(*days))
			if err != nil {
				return err
			}
			return c.writePair(authorityName, pair)
		}
	},
}

var tlsCertCreate = &spec{
	name:    "tls cert create",
	summary: "Make a certificate for a server, a client or the command line",
	about: `It writes REGION-ROLE-nomad.pem and REGION-ROLE-nomad-key.pem here. An agent's is good for localhost and
		127.0.0.1; add the other names by which people reach its HTTP port.`,
	examples: []string{"tls cert create -server -additional-ipaddress 10.0.0.1", "tls cert create -client", "tls cert create -cli"},
	offline:  true,
	setup: func(f *flags) action {
		roles := map[tlsutil.Role]*bool{
			tlsutil.RoleServer: f.Bool("server", false, "Make a server's certificate."),
			tlsutil.RoleClient: f.Bool("client", false, "Make a client's certificate."),
			tlsutil.RoleCLI:    f.Bool("cli", false, "Make a certificate for the command line."),
		}
		var request tlsutil.Request
		f.StringVar(&request.Region, "region", "global", "Make it for the region `NAME`.")
		caFile := f.String("ca", authorityName+certSuffix, "Sign with the authority in `FILE`.")
		keyFile := f.String("key", authorityName+keySuffix, "Read the authority's key from `FILE`.")
		days := f.Uint("days", 365, "Make it valid for `N` days.")
		names := f.list("additional-dnsname", "Make it good for `NAME` too.")
		f.Func("additional-ipaddress", "Make it good for `IP` too. May be repeated.", func(text string) error {
			ip := net.ParseIP(text)
			if ip == nil {
				return errors.New("it is not an IP address")
			}
			request.IPs = append(request.IPs, ip)
			return nil
		})
		return func(c *call, _ []string) error {
			maps.DeleteFunc(roles, func(_ tlsutil.Role, given *bool) bool { return !*given })
			if len(roles) != 1 {
				return usagef("give one of -server, -client and -cli")
			}
			request.Role = slices.Collect(maps.Keys(roles))[0]
			request.DNSNames, request.Lifetime = *names, lifetime(*days)
			return c.createCertificate(*caFile, *keyFile, request)
		}
	},
}

func lifetime(days uint) time.Duration { return time.Duration(min(days, maxDays)) * day }

func (c *call) createCertificate(caFile, keyFile string, request tlsutil.Request) error {
	certificate, certErr := os.ReadFile(caFile)
	key, keyErr := os.ReadFile(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return fmt.Errorf("%w\nMake an authority with `pannier tls ca create`, or name yours with -ca and -key", err)
	}
	pair, err := tlsutil.NewCertificate(tlsutil.Pair{Certificate: certificate, Key: key}, request)
	if err != nil {
		return err
	}
	return c.writePair(fmt.Sprintf("%s-%s-nomad", request.Region, request.Role), pair)
}

// writePair writes both files or neither.
func (c *call) writePair(name string, pair tlsutil.Pair) error {
	if err := writeNew(name+keySuffix, pair.Key, 0o600); err != nil {
		return err
	}
	if err := writeNew(name+certSuffix, pair.Certificate, 0o644); err != nil {
		return errors.Join(err, os.Remove(name+keySuffix))
	}
	c.say("==> Certificate saved to %s", name+certSuffix)
	c.say("==> Key saved to %s", name+keySuffix)
	return nil
}
