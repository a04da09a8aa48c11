package rpc

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"

	"github.com/pannier-io/pannier/internal/tlsutil"
)

// RaftHeader says who opens a Raft connection, and whom it means to reach. Raft
// itself takes whoever answers at an address for the server that it had there.
type RaftHeader struct {
	// Cluster is empty if the caller does not know its cluster's ID yet.
	Cluster string
	// To and From are server IDs.
	To, From    string
	FromAddress string
}

// raftAnswer answers a RaftHeader.
type raftAnswer struct{ Refusal string }

// DialRaft opens a Raft connection to a server. credentials is nil without TLS.
// header is nil for a server of the last release, which could not read it.
func DialRaft(ctx context.Context, address string, credentials *tlsutil.Credentials, header *RaftHeader) (net.Conn, error) {
	if header == nil {
		return dial(ctx, address, credentials, protocolBareRaft.propose)
	}
	return dial(ctx, address, credentials, func(conn net.Conn) error {
		if err := protocolRaft.propose(conn); err != nil {
			return err
		}
		if err := writeSized(conn, header); err != nil {
			return err
		}
		var answer raftAnswer
		if err := readSized(conn, &answer); err != nil || answer.Refusal == "" {
			return err
		}
		return errors.New(answer.Refusal)
	})
}

// admitRaft ends the handshake. A refusal is the caller's to log, as it calls again several times a second.
func (s *Server) admitRaft(ctx context.Context, conn net.Conn, p protocol) error {
	if _, err := conn.Write([]byte{byte(p)}); err != nil {
		return err
	}
	var header *RaftHeader
	if p == protocolRaft {
		header = &RaftHeader{}
		if err := readSized(conn, header); err != nil {
			return err
		}
	}
	admitted, refusal := s.AdmitRaft(conn, header)
	if header != nil {
		var answer raftAnswer
		if refusal != nil {
			answer.Refusal = refusal.Error()
		}
		if err := writeSized(conn, answer); err != nil {
			return err
		}
	}
	if refusal != nil {
		s.Logger.Debug("refused a Raft connection", "from", conn.RemoteAddr(), "error", refusal)
		_ = conn.Close()
		return nil
	}
	_ = conn.SetDeadline(never)
	s.Raft.Deliver(ctx, admitted)
	return nil
}

// writeSized puts the length first, so that the reader takes none of Raft's bytes.
func writeSized(w io.Writer, message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(text) > math.MaxUint16 {
		return errors.New("the handshake is too long")
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...))
	return err
}

func readSized(r io.Reader, message any) error {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return err
	}
	return json.Unmarshal(text, message)
}
