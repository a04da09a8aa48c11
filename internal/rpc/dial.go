package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs/errs"
)

const dialTimeout = 5 * time.Second

// protocol is the first byte of a connection. The listener echoes it, or sends a refusal.
type protocol byte

const (
	// protocolRaft is followed by a RaftHeader. protocolBareRaft has none, and is all that the last release speaks.
	protocolRaft     protocol = 'N'
	protocolBareRaft protocol = 'R'
	protocolSession  protocol = 'S'
	// protocolBulk is followed by the ticket of a session.
	protocolBulk protocol = 'B'
	// protocolStream is plain bytes, between two nodes.
	protocolStream protocol = 'P'

	refusedNeedsTLS protocol = 't'
	refusedRole     protocol = 'r'
	refusedLimit    protocol = 'l'
	refusedTicket   protocol = 'k'

	// tlsHandshake is how a TLS client's first record begins.
	tlsHandshake protocol = 0x16
)

var refusals = map[protocol]error{
	refusedNeedsTLS: errors.New("it requires TLS (tls.rpc)"),
	refusedRole:     errors.New("this agent's certificate does not have the role needed"),
	refusedLimit:    errors.New("it has too many connections from this address (limits.rpc_max_conns_per_client)"),
	refusedTicket:   errors.New("it is not the server that has this agent's session"),
}

// dial returns once the server has answered: its kernel accepts even when it is frozen.
func dial(ctx context.Context, address string, credentials *tlsutil.Credentials, handshake func(net.Conn) error) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, errs.Errorf(errs.Unavailable, "%v", err)
	}
	conn := raw
	if credentials != nil {
		conn = abruptConn{tls.Client(raw, credentials.Outgoing())}
	}
	detach := context.AfterFunc(ctx, func() { _ = raw.Close() })
	err = handshake(conn)
	if !detach() {
		err = errors.New("it did not answer in time")
	}
	if err != nil {
		_ = raw.Close()
		return nil, errs.Errorf(errs.Unavailable, "connect to %s: %v", address, err)
	}
	return conn, nil
}

// propose returns nil if the listener agrees to speak the protocol.
func (p protocol) propose(conn net.Conn) error { return p.proposeWith(conn, nil) }

func (p protocol) proposeWith(conn net.Conn, header []byte) error {
	if _, err := conn.Write(append([]byte{byte(p)}, header...)); err != nil {
		return err
	}
	answer, err := readProtocol(conn)
	switch {
	case err != nil:
		return err
	case refusals[answer] != nil:
		return refusals[answer]
	case answer != p:
		return fmt.Errorf("it is not a server's RPC port (it answered %q)", byte(answer))
	}
	return nil
}

func readProtocol(r io.Reader) (protocol, error) {
	var first [1]byte
	_, err := io.ReadFull(r, first[:])
	return protocol(first[0]), err
}

// abruptConn closes without TLS's close_notify, which can block on a silent peer.
// The protocols frame their messages, so none is mistaken for whole.
type abruptConn struct{ *tls.Conn }

func (c abruptConn) Close() error { return c.NetConn().Close() }
