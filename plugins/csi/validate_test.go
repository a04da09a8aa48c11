package csi

import (
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestOnlyARealNoRefusesACapability(t *testing.T) {
	type reply = spec.ValidateVolumeCapabilitiesResponse
	confirms := func(all ...*spec.VolumeCapability) *reply {
		return &reply{Confirmed: &spec.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: all}}
	}
	files := func(mode structs.AccessMode) structs.Capability {
		return structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem}
	}
	full := func(c structs.Capability) *spec.VolumeCapability { return capability(c, structs.MountOptions{}, false) }
	modeOnly := &spec.VolumeCapability{AccessMode: full(writer).AccessMode}
	block := structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.BlockDevice}
	for name, c := range map[string]struct {
		asked       structs.Capability
		reply       *reply
		refusal     string
		unconfirmed bool
	}{
		"nothing said":             {asked: writer, reply: &reply{}, unconfirmed: true},
		"an empty confirmation":    {asked: writer, reply: confirms()},
		"the classic mode":         {asked: writer, reply: confirms(full(writer))},
		"the precise mode":         {asked: writer, reply: confirms(capability(writer, structs.MountOptions{}, true))},
		"no access type":           {asked: block, reply: confirms(modeOnly)},
		"a wider mode":             {asked: files(structs.MultiNodeReader), reply: confirms(full(files(structs.MultiNodeMultiWriter)))},
		"a reason":                 {asked: writer, reply: &reply{Message: "it is too old"}, refusal: "it is too old"},
		"one node in place of all": {asked: files(structs.MultiNodeMultiWriter), reply: confirms(modeOnly), refusal: "multi-node-multi-writer"},
		"one writer for many":      {asked: files(structs.MultiNodeMultiWriter), reply: confirms(full(files(structs.MultiNodeSingleWriter))), refusal: "other"},
		"a reader for a writer":    {asked: writer, reply: confirms(full(files(structs.MultiNodeReader))), refusal: "other"},
		"files for a device":       {asked: block, reply: confirms(full(writer)), refusal: "block-device"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStub(t, []controllerCapability{spec.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER})
			s.reply("ValidateVolumeCapabilities", c.reply)
			result, err := s.Control(t.Context(), &structs.ControllerCall{Validate: &structs.ValidateRequest{Capabilities: []structs.Capability{c.asked}}})
			request := sent(s, "ValidateVolumeCapabilities", &spec.ValidateVolumeCapabilitiesRequest{})
			must.Eq(t, accessModes[c.asked.AccessMode], request.VolumeCapabilities[0].AccessMode.Mode)
			if c.refusal != "" {
				must.ErrorContains(t, err, c.refusal)
				must.Eq(t, errs.Infeasible, errs.ClassOf(err))
				return
			}
			must.NoError(t, err)
			must.Eq(t, c.unconfirmed, result.Unconfirmed)
		})
	}
}
