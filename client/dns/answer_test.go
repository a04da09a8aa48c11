package dns

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/shoenig/test/must"
)

func TestConsulsSpellings(t *testing.T) {
	for name, want := range map[string]string{
		"db.service.consul":                 "default  [{ db}]",
		"service.service.nomad":             "default  [{ service}]",
		"v1.2.db.service.dc2.consul":        "default dc2 [{v1.2 db} { v1.2.db}]",
		"db.service.team.ns.dc2.dc.consul":  "team dc2 [{ db}]",
		"_db._tcp.service.consul":           "default  [{ db}]",
		"_db._primary.service.a.ns.consul":  "a  [{primary db} { primary.db}]",
		`d\000b.service.consul`:             "default  []",
		"service.consul":                    "",
		"consul":                            "",
		"db.service.too.many.labels.consul": "",
		"7f.addr.consul":                    "",
	} {
		var got string
		if q, ok := parse(dns.SplitDomainName(name)); ok {
			got = fmt.Sprint(q.namespace, " ", q.datacenter, " ", q.readings())
		}
		must.Eq(t, want, got, must.Sprint(name))
	}
}

func TestEachKindOfAddressIsAnswered(t *testing.T) {
	answer := func(kind uint16, addresses ...string) string {
		var targets []target
		for _, address := range addresses {
			targets = append(targets, target{Address: address, Port: 80, Weight: 3})
		}
		reply := new(dns.Msg).SetQuestion("a.", kind)
		question{domain: "consul"}.fill(reply, targets)
		var records []string
		for _, record := range slices.Concat(reply.Answer, reply.Extra) {
			records = append(records, strings.Join(strings.Fields(record.String())[3:], " "))
		}
		return strings.Join(records, ", ")
	}
	must.Eq(t, "A 192.0.2.1", answer(dns.TypeA, "192.0.2.1", "192.0.2.1", "2001:db8::1", "db.example"))
	must.Eq(t, "AAAA 2001:db8::1", answer(dns.TypeAAAA, "192.0.2.1", "2001:db8::1"))
	must.Eq(t, "CNAME db.example.", answer(dns.TypeA, "db.example"))
	must.Eq(t, "SRV 1 3 80 c0000201.addr.consul., A 192.0.2.1", answer(dns.TypeSRV, "192.0.2.1"))
	must.Eq(t, "", answer(dns.TypeTXT, "192.0.2.1"))
}
