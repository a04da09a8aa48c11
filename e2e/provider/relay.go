//go:build linux

package provider

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// relay serves any CSI method.
func (p *Provider) relay(in *instance, stream grpc.ServerStream) error {
	route, _ := grpc.MethodFromServerStream(stream)
	req, reply, err := messagesOf(route)
	if err != nil {
		return status.Error(codes.Unimplemented, err.Error())
	}
	if err := stream.RecvMsg(req); err != nil {
		return err
	}
	forward := func() error { return p.forward(in, route, req, reply) }
	if method := Method(path.Base(route)); method.onNode() || method.onController() {
		err = p.supervise(&Call{Method: method, Node: in.node, Via: in.node, Request: req}, reply, forward)
	} else {
		err = forward()
	}
	if err != nil {
		return err
	}
	return stream.SendMsg(reply)
}

func messagesOf(route string) (req, reply proto.Message, err error) {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(route, "/"), "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	method, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return nil, nil, fmt.Errorf("%s is not a CSI method", route)
	}
	input, inErr := protoregistry.GlobalTypes.FindMessageByName(method.Input().FullName())
	output, outErr := protoregistry.GlobalTypes.FindMessageByName(method.Output().FullName())
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, nil, err
	}
	return input.New().Interface(), output.New().Interface(), nil
}

// supervise records a call, judges it, and carries it out with whatever trouble is due.
func (p *Provider) supervise(c *Call, reply proto.Message, forward func() error) (err error) {
	t, err := p.begin(c)
	defer func() { p.end(c, err) }()
	if err != nil {
		return err
	}
	if !t.Anyway {
		p.stall(t)
	}
	if t.Code == codes.OK || t.Anyway {
		p.judge(c)
		if err = forward(); err == nil {
			err = p.note(c, reply)
		}
	}
	if t.Anyway {
		p.stall(t)
	}
	if cut, ok := reply.(*csi.CreateSnapshotResponse); ok && t.Unready && cut.GetSnapshot() != nil {
		cut.Snapshot.ReadyToUse = false
	}
	if t.Code != codes.OK {
		return status.Error(t.Code, "injected fault")
	}
	return err
}

func (p *Provider) begin(c *Call) (*trouble, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch req := c.Request.(type) {
	case *csi.CreateVolumeRequest:
		c.Volume = req.GetName()
	case *csi.CreateSnapshotRequest:
		c.id = req.GetSourceVolumeId()
	case interface{ GetVolumeId() string }:
		c.id = req.GetVolumeId()
	}
	if d := p.disks[c.id]; d != nil {
		c.Volume = d.name
	}
	c.Volume, c.Began = cmp.Or(c.Volume, c.id), time.Now()
	if req, ok := c.Request.(interface{ GetNodeId() string }); ok {
		c.Node = req.GetNodeId()
	}

	overlapping := slices.IndexFunc(p.calls, func(other *Call) bool {
		sameLane := other.Method.onNode() == c.Method.onNode() && (c.Method.onController() || other.Via == c.Via)
		overtakes := p.fenced[other.Via] && other.Via != c.Via && (c.Method == Attach || c.Method == Detach)
		return other.Ended.IsZero() && other.Volume == c.Volume && sameLane && !overtakes
	})
	p.calls = append(p.calls, c)
	if overlapping >= 0 {
		p.faultLocked(c, string(p.calls[overlapping].Method)+" was still in flight")
		return nil, status.Error(codes.Aborted, "an operation is pending for this volume")
	}
	return p.troubleLocked(c), nil
}

func (p *Provider) end(c *Call, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.Ended, c.Code = time.Now(), status.Code(err)
	fmt.Fprintln(p.log, c.Began.Format("15:04:05.000"), c.Method, c.Volume, c.Node,
		c.Ended.Sub(c.Began).Round(time.Millisecond), c.Code, status.Convert(err).Message())
}
