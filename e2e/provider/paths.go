//go:build linux

package provider

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// relocate passes a request's paths through HostPath.
func (f Features) relocate(node string, req proto.Message) {
	if f.HostPath == nil {
		return
	}
	message := req.ProtoReflect()
	for _, name := range []protoreflect.Name{"staging_target_path", "target_path", "volume_path"} {
		if field := message.Descriptor().Fields().ByName(name); field != nil {
			message.Set(field, protoreflect.ValueOfString(f.HostPath(node, message.Get(field).String())))
		}
	}
}
