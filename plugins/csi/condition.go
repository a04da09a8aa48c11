package csi

import (
	"cmp"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/pannier-io/pannier/structs"
)

// CSI has replaced VolumeCondition by the health calls, but plugins built on
// earlier versions still send it. These are its numbers, which are now reserved.
const (
	oldControllerCondition spec.ControllerServiceCapability_RPC_Type = 11
	oldNodeCondition       spec.NodeServiceCapability_RPC_Type       = 4

	conditionField protowire.Number = 2
	abnormalField  protowire.Number = 1
	messageField   protowire.Number = 2
)

func condition(health *spec.VolumeHealth, hidden []string) structs.Condition {
	problems := convertAll(health.GetHealthStatuses(), func(entry *spec.VolumeHealth_VolumeHealthEntry) string {
		return cmp.Or(entry.GetMessage(), entry.GetReason(), entry.GetStatus().String())
	})
	return structs.Condition{Abnormal: len(problems) > 0, Message: scrub(strings.Join(problems, "; "), hidden)}
}

// oldCondition reads the VolumeCondition of a list's entry or of a volume's statistics.
func oldCondition(parent proto.Message) structs.Condition {
	fields, _ := protowire.ConsumeBytes(fieldValue(parent.ProtoReflect().GetUnknown(), conditionField))
	abnormal, _ := protowire.ConsumeVarint(fieldValue(fields, abnormalField))
	message, _ := protowire.ConsumeString(fieldValue(fields, messageField))
	return structs.Condition{Abnormal: abnormal != 0, Message: scrub(message, nil)}
}

// fieldValue returns the encoded value of a field, or nil.
func fieldValue(fields []byte, wanted protowire.Number) []byte {
	for len(fields) > 0 {
		number, _, length := protowire.ConsumeField(fields)
		if length < 0 {
			return nil
		}
		if number == wanted {
			_, _, tag := protowire.ConsumeTag(fields)
			return fields[tag:length]
		}
		fields = fields[length:]
	}
	return nil
}
