package client

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/client/witnesses"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/witness"
)

// PeerConfig says where the node listens for other nodes. The zero value is any port of the node's own address.
type PeerConfig struct {
	Host string
	Port int
	// OrAnyPort lets the node take another port if that one is in use.
	OrAnyPort bool
	// AdvertiseHost and AdvertisePort are what the others are told, where that differs.
	AdvertiseHost string
	AdvertisePort int
}

// peerTable has one row.
const (
	peerTable store.Table[peerRecord] = "peer"

	peerKey = "peer"
)

// peerRecord lets the others know and find an agent that is restarted while no server is up.
// It counts only on the machine and boot that wrote it, so a copy of the folder cannot pass for the node.
type peerRecord struct {
	Machine structs.Machine
	Seed    []byte
	// Port is the one that it took, when it was given Configured.
	Configured, Port int
}

// peerPort is the node's end of the connections between nodes.
type peerPort struct {
	key      *tlsutil.NodeKey
	listener net.Listener
}

// listenForPeers adds the port and the key to what the node says of itself.
func listenForPeers(config Config, file *store.Store, node *structs.Node) (*peerPort, error) {
	given, machine := config.Peers, node.Machine
	machine.Boot = cmp.Or(config.boot, machine.Boot)
	rows, _ := peerTable.All(file) // a row that cannot be read is replaced
	record := rows[peerKey]
	if record == nil || record.Machine != machine || machine.Boot == "" {
		record = &peerRecord{Machine: machine, Seed: tlsutil.NewNodeSeed()}
	}
	key, err := tlsutil.LoadNodeKey(record.Seed)
	if err != nil {
		return nil, err
	}
	ports := []int{given.Port}
	if given.OrAnyPort || given.Port == 0 {
		if ports = append(ports, 0); record.Port != 0 && record.Configured == given.Port {
			ports = slices.Insert(ports, 0, record.Port)
		}
	}
	host := cmp.Or(given.Host, node.Info.Address)
	var listener net.Listener
	for _, port := range ports {
		if listener, err = net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			break
		}
	}
	if err != nil && len(ports) > 1 {
		config.Logger.Warn("cannot listen for other nodes, so none can be this one's witness; set addresses.peer", "error", err)
		host = "127.0.0.1"
		listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("listen for other nodes (ports.peer): %w", err)
	}
	record.Configured, record.Port = given.Port, listener.Addr().(*net.TCPAddr).Port
	peerTable.Put(file, peerKey, record)
	address := net.JoinHostPort(cmp.Or(given.AdvertiseHost, host), strconv.Itoa(cmp.Or(given.AdvertisePort, record.Port)))
	if given.Port != 0 && record.Port != given.Port {
		config.Logger.Warn("the peer port is taken, so other nodes are told another", "wanted", given.Port, "address", address)
	}
	node.Info.Peer = structs.Peer{Address: address, Key: key.Public()}
	node.Info.ReservedPorts = append(slices.Clone(node.Info.ReservedPorts), record.Port)
	return &peerPort{key, listener}, nil
}

// servePeers is where each feature that nodes call on each other adds its handlers, and the keys that it admits.
func (c *Client) servePeers(ctx context.Context) {
	mux := &rpc.Mux{}
	c.witnesses.HandlePeers(mux)
	admit := func(key string) structs.NodeID { return cmp.Or(c.witnesses.Admit(key), c.links.Admit(key)) }
	stream := func(conn net.Conn, key string) { c.links.Serve(ctx, conn, key) }
	server := &rpc.PeerServer{Mux: mux, Key: c.peers.key, Admit: admit, Stream: stream, Logger: c.logger.Named("peers")}
	server.Serve(ctx, c.peers.listener)
}

func (c *Client) newWitnesses() *witnesses.Service {
	return witnesses.New(witnesses.Config{
		Store: c.folder.store, Key: c.peers.key, Logger: c.logger.Named("witnesses"),
		Interval: c.heartbeatInterval, Renewed: c.contact.Extend, InTouch: func() bool { return c.Health() == nil }, Report: c.reportWitnesses,
	})
}

func (c *Client) reportWitnesses(ctx context.Context, report witness.Report, restored bool) error {
	// The backup may know nothing of an absence.
	if restored {
		if err := c.absence.Await(ctx, func() bool { return c.absence.leasesCut }); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := wire.ReportWitnesses.Call(ctx, c.link, &wire.WitnessReport{Identity: c.identity, Report: report})
	return err
}

// followOrders comes before the work of the same reply, so that no lease is stored with witnesses from before it.
func (c *Client) followOrders(reply *wire.SyncReply) {
	orders := reply.Witnesses
	if orders == nil && reply.Full {
		orders = &witness.Orders{}
	}
	if orders != nil {
		c.witnesses.Follow(orders)
		c.absence.Change(func() { c.absence.unended = orders.Absent })
	}
}
