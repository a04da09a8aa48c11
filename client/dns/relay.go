package dns

import (
	"context"
	"net"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/sync/semaphore"
)

// maxRelayed bounds the questions that are open at once, and so the harm of two resolvers that name each other.
const maxRelayed = 512

// A Relay passes on the questions about other domains, for tasks that have no other resolver. Its methods take nil for none.
type Relay struct {
	from    netip.Prefix
	servers func() []string
	consul  bool
	open    *semaphore.Weighted
}

// NewRelay serves only the addresses within from. servers returns those to ask, as IP:PORT. With consul, that domain is theirs too.
func NewRelay(from netip.Prefix, servers func() []string, consul bool) *Relay {
	return &Relay{from, servers, consul, semaphore.NewWeighted(maxRelayed)}
}

func (r *Relay) admits(remote net.Addr) bool {
	address, _ := netip.ParseAddrPort(remote.String()) // one that is not valid is in no prefix
	return r == nil || r.from.Contains(address.Addr().Unmap())
}

func (r *Relay) takes(query *dns.Msg) bool {
	if r == nil || len(query.Question) != 1 {
		return false
	}
	domain := domainOf(dns.SplitDomainName(strings.ToLower(query.Question[0].Name)))
	return domain == "" || r.consul && domain == "consul"
}

func (r *Relay) ask(ctx context.Context, query *dns.Msg, network string) *dns.Msg {
	if r.open.TryAcquire(1) {
		defer r.open.Release(1)
		for _, server := range r.servers() {
			reply, _, err := (&dns.Client{Net: network}).ExchangeContext(ctx, query, server)
			if err == nil && reply.Rcode != dns.RcodeServerFailure && reply.Rcode != dns.RcodeRefused {
				return reply
			}
		}
	}
	return new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
}
