package agentconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	sockaddr "github.com/hashicorp/go-sockaddr"
	"github.com/hashicorp/go-sockaddr/template"

	"github.com/pannier-io/pannier/structs/errs"
)

var hostName = regexp.MustCompile(`^[\w][\w.-]*$`)

// address is a host, which may be a name, and a port.
type address struct {
	host string
	port int
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func (a address) isUnspecified() bool { return net.ParseIP(a.host).IsUnspecified() }

func (a address) isLoopback() bool { return a.host == "localhost" || net.ParseIP(a.host).IsLoopback() }

// render fills in a go-sockaddr template such as {{ GetPrivateIP }}.
func render(text string) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	result, err := template.Parse(text)
	if err == nil && strings.TrimSpace(result) == "" {
		err = fmt.Errorf("%s matches nothing on this machine", errs.Quote(text))
	}
	return strings.TrimSpace(result), err
}

// parseAddresses reads addresses that are separated by spaces, and gives port to those with none.
func parseAddresses(text string, port int) ([]address, error) {
	text, err := render(text)
	if err != nil {
		return nil, err
	}
	var addresses []address
	for word := range strings.FieldsSeq(text) {
		a := address{strings.Trim(word, "[]"), port}
		if host, portText, err := net.SplitHostPort(word); err == nil {
			n, err := strconv.ParseUint(portText, 10, 16)
			if err != nil {
				return nil, fmt.Errorf("%s is not a host or host:port", errs.Quote(word))
			}
			a = address{host, int(n)}
		}
		if _, err := netip.ParseAddr(a.host); err != nil && !hostName.MatchString(a.host) {
			return nil, fmt.Errorf("%s is not a host or host:port", errs.Quote(word))
		}
		addresses = append(addresses, a)
	}
	if len(addresses) == 0 {
		return nil, errors.New("the address is empty")
	}
	return addresses, nil
}

func (c *Config) finishAddresses(f *findings) {
	c.Listen = Listen{}
	var rpc []string
	c.Listen.HTTP, c.Listen.AdvertiseHTTP = c.listener(f, "http", c.Addresses.HTTP, c.Advertise.HTTP, c.Ports.HTTP)
	rpc, c.Listen.AdvertiseRPC = c.listener(f, "rpc", c.Addresses.RPC, c.Advertise.RPC, c.Ports.RPC)
	if len(rpc) > 1 {
		f.fail(bindKey("rpc", c.Addresses.RPC).Invalid("the RPC listener takes one address, not %s: set addresses.rpc", strings.Join(rpc, " and ")))
	}
	if len(rpc) > 0 {
		c.Listen.RPC = rpc[0]
	}
	f.require(!c.Server.Enabled || c.Ports.RPC == 0 || !slices.Contains(c.Listen.HTTP, c.Listen.RPC), errs.Keys("ports", "http"), "and ports.rpc must differ")
}

// finishPeer follows the RPC addresses, unless the file gives others.
func (c *Config) finishPeer(f *findings) {
	f.require(0 <= c.Ports.Peer && c.Ports.Peer <= maxPort, errs.Keys("ports", "peer"), "must be from 0 to %d", maxPort)
	host, _, _ := net.SplitHostPort(c.Listen.RPC)
	bound := address{host, c.Ports.Peer}
	if c.Addresses.Peer != "" {
		given, err := parseAddresses(c.Addresses.Peer, c.Ports.Peer)
		if f.check(errs.Keys("addresses", "peer"), err); err != nil {
			return
		}
		f.require(len(given) == 1, errs.Keys("addresses", "peer"), "takes one address")
		bound = given[0]
	}
	peer := PeerListen{Host: bound.host, Port: bound.port, OrAnyPort: bound.port == defaultPeerPort && !c.Gives("ports.peer")}
	remote := slices.ContainsFunc(c.Client.Join, func(server string) bool {
		host, _, _ := net.SplitHostPort(server)
		return !address{host: host}.isLoopback()
	})
	switch {
	case c.Advertise.Peer != "":
		public, err := advertisedAddress(c.Advertise.Peer, address{host: bound.host})
		f.check(errs.Keys("advertise", "peer"), err)
		peer.AdvertiseHost, peer.AdvertisePort = public.host, public.port
	case bound.isUnspecified() || c.Addresses.Peer == "" && c.Advertise.RPC != "":
		peer.AdvertiseHost, _, _ = net.SplitHostPort(c.Listen.AdvertiseRPC)
	}
	// Loopback is only the default, and is of no use among several machines.
	if remote && bound.isLoopback() && c.Addresses.Peer+c.Addresses.RPC == "" && !c.Gives("bind_addr") {
		peer.Host = ""
	}
	c.Listen.Peer = peer
}

// listener works out where one listener binds, and the address that others are given for it.
func (c *Config) listener(f *findings, name, own, advertise string, port int) (bind []string, advertised string) {
	f.require(0 <= port && port <= maxPort, errs.Keys("ports", name), "must be from 0 to %d", maxPort)
	addresses, err := parseAddresses(cmp.Or(own, c.BindAddr), port)
	if err != nil {
		f.check(bindKey(name, own), err)
		return nil, ""
	}
	for _, a := range addresses {
		bind = append(bind, a.String())
	}
	public, err := advertisedAddress(advertise, addresses[0])
	f.check(errs.Keys("advertise", name), err)
	return bind, public.String()
}

// bindKey returns the key that gives a listener its address.
func bindKey(name, own string) errs.Path {
	if own == "" {
		return errs.Keys("bind_addr")
	}
	return errs.Keys("addresses", name)
}

func advertisedAddress(given string, bound address) (address, error) {
	if given == "" {
		if !bound.isUnspecified() {
			return bound, nil
		}
		host, err := sockaddr.GetPrivateIP()
		if err != nil || host == "" {
			return address{}, fmt.Errorf("must be set: the agent binds to %s, and no private address was found to give to others", bound.host)
		}
		return address{host, bound.port}, nil
	}
	addresses, err := parseAddresses(given, bound.port)
	switch {
	case err != nil:
		return address{}, err
	case len(addresses) > 1 || addresses[0].isUnspecified():
		return address{}, fmt.Errorf("%s is not one address that others can reach", errs.Quote(given))
	}
	return addresses[0], nil
}

// joinAddresses gathers lists of servers into one, as host:port.
func (c *Config) joinAddresses(f *findings, key errs.Path, lists ...[]string) []string {
	var all []string
	for _, text := range slices.Concat(lists...) {
		if strings.Contains(text, "provider=") {
			f.warn("%s: cloud auto-join (provider=…) is not supported, and is ignored: list addresses or DNS names", key)
			continue
		}
		addresses, err := parseAddresses(text, defaultRPCPort)
		f.check(key, err)
		for _, a := range addresses {
			// Nomad's servers join on a gossip port. Several agents on one machine may use it for RPC.
			if a.port == nomadSerfPort && c.Ports.RPC == defaultRPCPort && !a.isLoopback() {
				f.warn("%s: %s has Nomad's gossip port; using the RPC port, %d", key, a, defaultRPCPort)
				a.port = defaultRPCPort
			}
			if !slices.Contains(all, a.String()) {
				all = append(all, a.String())
			}
		}
	}
	return all
}
