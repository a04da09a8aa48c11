package membership

import (
	"io"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
)

// namingTransport puts a server's ID into the target of each call, as Raft's
// transport dials and pools connections by the target alone.
type namingTransport struct {
	*raft.NetworkTransport
	members *members
}

// target lets Raft reach a server that has moved, even before there is a leader to record that.
func (t *namingTransport) target(id raft.ServerID, address raft.ServerAddress) raft.ServerAddress {
	return raft.ServerAddress(t.members.addressOf(raft.Server{ID: id, Address: address}) + "/" + string(id))
}

func parseTarget(target raft.ServerAddress) raft.Server {
	address, id, _ := strings.Cut(string(target), "/")
	return raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(address)}
}

// AppendEntriesPipeline declines: when a pipeline's send fails, Raft 1.7 reads the peer without its lock, which races with a change of its address.
func (t *namingTransport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *namingTransport) AppendEntries(id raft.ServerID, address raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	return t.NetworkTransport.AppendEntries(id, t.target(id, address), request, reply)
}

func (t *namingTransport) RequestVote(id raft.ServerID, address raft.ServerAddress, request *raft.RequestVoteRequest, reply *raft.RequestVoteResponse) error {
	return t.NetworkTransport.RequestVote(id, t.target(id, address), request, reply)
}

func (t *namingTransport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, request *raft.RequestPreVoteRequest, reply *raft.RequestPreVoteResponse) error {
	return t.NetworkTransport.RequestPreVote(id, t.target(id, address), request, reply)
}

func (t *namingTransport) InstallSnapshot(id raft.ServerID, address raft.ServerAddress, request *raft.InstallSnapshotRequest, reply *raft.InstallSnapshotResponse, data io.Reader) error {
	return t.NetworkTransport.InstallSnapshot(id, t.target(id, address), request, reply, data)
}

func (t *namingTransport) TimeoutNow(id raft.ServerID, address raft.ServerAddress, request *raft.TimeoutNowRequest, reply *raft.TimeoutNowResponse) error {
	return t.NetworkTransport.TimeoutNow(id, t.target(id, address), request, reply)
}

// Transport returns Raft's transport, which takes its connections from the inbox. It fills in the config's Stream.
func (s *Service) Transport(conns *rpc.Inbox, config raft.NetworkTransportConfig) Transport {
	config.Stream = &raftLayer{conns, s}
	return &namingTransport{raft.NewNetworkTransportWithConfig(&config), s.members}
}

// Transport is a Raft transport that has to be closed.
type Transport interface {
	raft.Transport
	raft.WithClose
}
