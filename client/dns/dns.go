// Package dns answers for the services in the catalog, as NAME.service.consul and NAME.service.nomad.
//
// It watches each name from the first time that it is asked for, and answers from what it last knew while the servers are gone.
package dns

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"

	"github.com/miekg/dns"

	"github.com/pannier-io/pannier/client/internal/background"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// maxPacket is what a path carries whole.
const maxPacket = 1232

// Listener is one address, for UDP and TCP.
type Listener struct {
	packets net.PacketConn
	streams net.Listener
}

// Listen takes IP:PORT.
func Listen(address string) (*Listener, error) {
	streams, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	packets, err := net.ListenPacket("udp", streams.Addr().String())
	if err != nil {
		return nil, errors.Join(err, streams.Close())
	}
	return &Listener{packets, streams}, nil
}

// Addr returns the address with its port.
func (l *Listener) Addr() string { return l.streams.Addr().String() }

// Close is for one that is not served.
func (l *Listener) Close() { _, _ = l.packets.Close(), l.streams.Close() }

// Resolver is one node's.
type Resolver struct{ names }

// New returns a resolver that is yet to Run.
func New(file *store.Store, watch func(wire.WatchKey) *wire.Watcher[[]*structs.Service]) *Resolver {
	r := &Resolver{names{file: file, watch: watch, work: background.New(), all: map[wire.WatchKey]*name{}}}
	r.load()
	return r
}

// Run owns the watches, until the context ends.
func (r *Resolver) Run(ctx context.Context) {
	r.work.Go(r.endIdleWatches)
	r.work.Loop(ctx)
}

// Serve answers until the context ends, and closes the listener. relay is nil to refuse the names of other domains.
func (r *Resolver) Serve(ctx context.Context, l *Listener, relay *Relay) {
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		var reply *dns.Msg
		switch {
		case !relay.admits(w.RemoteAddr()):
			reply = new(dns.Msg).SetRcode(query, dns.RcodeRefused)
		case relay.takes(query):
			reply = relay.ask(ctx, query, w.LocalAddr().Network())
		default:
			reply = r.answer(ctx, query)
		}
		size := dns.MinMsgSize
		if extended := query.IsEdns0(); extended != nil {
			if size = min(int(extended.UDPSize()), maxPacket); reply.IsEdns0() == nil {
				reply.SetEdns0(maxPacket, false)
			}
		}
		if w.LocalAddr().Network() == "tcp" {
			size = dns.MaxMsgSize
		}
		reply.Truncate(size)
		_ = w.WriteMsg(reply) // then it asks again
	})
	var serving sync.WaitGroup
	defer l.Close()
	defer serving.Wait()
	for _, server := range []*dns.Server{{PacketConn: l.packets, Handler: handler}, {Listener: l.streams, Handler: handler}} {
		started := make(chan struct{})
		server.NotifyStartedFunc = func() { close(started) }
		serving.Go(func() { _ = server.ActivateAndServe() }) // it fails only with its socket
		<-started
		serving.Go(func() { <-ctx.Done(); _ = server.Shutdown() })
	}
}

func (r *Resolver) answer(ctx context.Context, query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	if len(query.Question) != 1 {
		return reply.SetRcode(query, dns.RcodeFormatError)
	}
	asked := query.Question[0]
	labels := dns.SplitDomainName(strings.ToLower(asked.Name))
	if domainOf(labels) == "" {
		return reply.SetRcode(query, dns.RcodeRefused)
	}
	q, valid := parse(labels)
	reply.Authoritative, reply.RecursionAvailable = true, true
	switch {
	case valid && q.address.IsValid():
		reply.Answer = addressRecords(asked.Name, q.address, asked.Qtype)
	case valid:
		reply.Rcode = r.find(ctx, q, reply)
	case len(labels) > 2: // "service.consul" has names below it
		reply.Rcode = dns.RcodeNameError
	}
	if len(reply.Answer) == 0 && reply.Rcode != dns.RcodeServerFailure {
		reply.Ns = authority(q.domain)
	}
	return reply
}

func (r *Resolver) find(ctx context.Context, q question, reply *dns.Msg) (code int) {
	for _, one := range q.readings() {
		targets, known := r.lookUp(ctx, wire.WatchKey{Namespace: q.namespace, Name: one.name})
		if !known {
			return dns.RcodeServerFailure
		}
		if targets = q.keep(targets, one.tag); len(targets) > 0 {
			q.fill(reply, targets)
			return dns.RcodeSuccess
		}
	}
	return dns.RcodeNameError
}
