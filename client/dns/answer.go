package dns

import (
	"encoding/hex"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/pannier-io/pannier/structs"
)

// A question is about a service, or about the address that an SRV record names.
type question struct {
	domain string
	// labels are those before "service": a name that may have dots in it, perhaps with a tag before it.
	labels                []string
	namespace, datacenter string
	address               netip.Addr
}

// domainOf returns "" for a name that is not the catalog's.
func domainOf(labels []string) string {
	if len(labels) > 0 && (labels[len(labels)-1] == "consul" || labels[len(labels)-1] == "nomad") {
		return labels[len(labels)-1]
	}
	return ""
}

// parse takes Consul's spellings, in lower case:
//
//	[TAG.]NAME.service[.NAMESPACE.ns][.DATACENTER[.dc]].DOMAIN
//	_NAME._TAG.service.DOMAIN, where _tcp is any tag
//	HEX.addr.DOMAIN
func parse(labels []string) (q question, ok bool) {
	q.domain, q.namespace, labels = domainOf(labels), structs.DefaultNamespace, labels[:len(labels)-1]
	if len(labels) == 2 && labels[1] == "addr" {
		raw, err := hex.DecodeString(labels[0])
		q.address, ok = netip.AddrFromSlice(raw)
		return q, ok && err == nil
	}
	at := slices.Index(labels[min(1, len(labels)):], "service") + 1
	if at == 0 {
		return q, false
	}
	q.labels, labels = labels[:at], labels[at+1:]
	if len(labels) >= 2 && labels[1] == "ns" {
		q.namespace, labels = labels[0], labels[2:]
	}
	if len(labels) == 1 || len(labels) == 2 && labels[1] == "dc" {
		q.datacenter, labels = labels[0], nil
	}
	if len(q.labels) == 2 && strings.HasPrefix(q.labels[0], "_") && strings.HasPrefix(q.labels[1], "_") {
		if q.labels = []string{q.labels[1][1:], q.labels[0][1:]}; q.labels[0] == "tcp" {
			q.labels = q.labels[1:]
		}
	}
	return q, len(labels) == 0
}

// A reading is one way to split a question's labels.
type reading struct{ tag, name string }

// readings begin with Consul's, which takes the last label for the name.
func (q question) readings() (all []reading) {
	last := len(q.labels) - 1
	for _, r := range []reading{{strings.Join(q.labels[:last], "."), q.labels[last]}, {"", strings.Join(q.labels, ".")}} {
		if structs.ValidateServiceName("name", r.name) == nil && structs.ValidateID("namespace", q.namespace) == nil && !slices.Contains(all, r) {
			all = append(all, r)
		}
	}
	return all
}

func (q question) keep(targets []target, tag string) []target {
	return slices.DeleteFunc(slices.Clone(targets), func(t target) bool {
		return q.datacenter != "" && !strings.EqualFold(t.Datacenter, q.datacenter) ||
			tag != "" && !slices.ContainsFunc(t.Tags, func(other string) bool { return strings.EqualFold(other, tag) })
	})
}

// header has no time to live: a cached answer would outlast a handover.
func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET}
}

func addressRecords(name string, address netip.Addr, wanted uint16) []dns.RR {
	switch address = address.Unmap(); {
	case address.Is4() && (wanted == dns.TypeA || wanted == dns.TypeANY):
		return []dns.RR{&dns.A{Hdr: header(name, dns.TypeA), A: address.AsSlice()}}
	case address.Is6() && (wanted == dns.TypeAAAA || wanted == dns.TypeANY):
		return []dns.RR{&dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: address.AsSlice()}}
	}
	return nil
}

// fill answers in a random order, so that callers who take the first are spread.
func (q question) fill(reply *dns.Msg, targets []target) {
	asked := reply.Question[0]
	rand.Shuffle(len(targets), func(i, j int) { targets[i], targets[j] = targets[j], targets[i] })
	var alias string
	for _, t := range targets {
		address, notIP := netip.ParseAddr(t.Address)
		host := dns.Fqdn(t.Address)
		if notIP == nil {
			host = hex.EncodeToString(address.Unmap().AsSlice()) + ".addr." + q.domain + "."
		}
		switch {
		case asked.Qtype == dns.TypeSRV:
			reply.Answer = append(reply.Answer, &dns.SRV{Hdr: header(asked.Name, dns.TypeSRV), Priority: 1, Weight: uint16(t.Weight), Port: uint16(t.Port), Target: host})
			reply.Extra = append(reply.Extra, addressRecords(host, address, dns.TypeANY)...)
		case notIP == nil:
			reply.Answer = append(reply.Answer, addressRecords(asked.Name, address, asked.Qtype)...)
		default:
			alias = host
		}
	}
	if len(reply.Answer) == 0 && alias != "" {
		reply.Answer = []dns.RR{&dns.CNAME{Hdr: header(asked.Name, dns.TypeCNAME), Target: alias}}
	}
	reply.Answer, reply.Extra = dns.Dedup(reply.Answer, nil), dns.Dedup(reply.Extra, nil)
}

// authority keeps a resolver from remembering that a name had nothing.
func authority(domain string) []dns.RR {
	return []dns.RR{&dns.SOA{Hdr: header(domain+".", dns.TypeSOA), Ns: "ns." + domain + ".", Mbox: "hostmaster." + domain + ".", Serial: 1, Refresh: 3600, Retry: 600, Expire: 86400}}
}
