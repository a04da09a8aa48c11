package state

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/pannier-io/pannier/structs/errs"
)

// Command is the content of one log entry. It is always a pointer, and is not used again once applied.
type Command interface {
	apply(*txn) error
}

// kinds numbers the commands. The numbers are stored: never change or reuse one.
// A command added after a release needs a new Format, and a since to match.
var kinds = map[byte]kind{
	1: kindOf[PutNamespace](1),
	2: kindOf[DeleteNamespace](1),
	3: kindOf[StartEpoch](1),
	4: kindOf[RaiseFormat](2),
	8: kindOf[UseKeys](SealingFormat),
	9: kindOf[Reseal](SealingFormat),

	10: kindOf[RegisterNode](1),
	11: kindOf[MarkNodeReady](1),
	12: kindOf[MarkNodeDown](1),
	13: kindOf[SetOutOfService](1),
	14: kindOf[PurgeNode](1),
	15: kindOf[Report](1),
	16: kindOf[StopAwaiting](1),
	17: kindOf[PutNodePool](2),
	18: kindOf[DeleteNodePool](2),

	20: kindOf[PutVolume](1),
	21: kindOf[DeregisterVolume](1),
	22: kindOf[DeleteVolume](1),
	23: kindOf[KeepVolume](1),
	24: kindOf[ExpandVolume](1),
	25: kindOf[ModifyVolume](1),
	26: kindOf[DetachVolume](1),
	27: kindOf[CreateSnapshot](1),
	28: kindOf[DeleteSnapshot](1),
	29: kindOf[PutClass](1),
	30: kindOf[DeleteClass](1),
	31: kindOf[ConfirmVolume](2),

	40: kindOf[SkipUnmount](1),
	41: kindOf[PassController](1),
	42: kindOf[FreeClaim](1),
	43: kindOf[BeginCall](1),
	44: kindOf[EndCall](1),
	45: kindOf[SkipCall](1),
	46: kindOf[EndGrowth](1),
	47: kindOf[Observe](1),
	48: kindOf[SearchVolume](2),
	49: kindOf[ObserveRemembered](2),

	60: kindOf[PutPolicy](1),
	61: kindOf[DeletePolicy](1),
	62: kindOf[PutToken](1),
	63: kindOf[DeleteTokens](1),
	64: kindOf[PutRole](2),
	65: kindOf[DeleteRole](2),

	70: kindOf[PutJoinToken](2),
	71: kindOf[UseJoinToken](2),
	72: kindOf[DeleteJoinTokens](2),

	80: kindOf[RegisterJob](1),
	81: kindOf[StopJob](1),
	82: kindOf[StopAlloc](1),
	83: kindOf[Plan](1),
	84: kindOf[SetDrain](1),
	85: kindOf[FinishDrain](1),
	86: kindOf[SetEligibility](1),
	87: kindOf[Collect](1),
	88: kindOf[LaunchJob](2),
	89: kindOf[ScaleJob](2),
	90: kindOf[RevertJob](2),
	91: kindOf[SteerDeployment](2),
	92: kindOf[MarkStable](2),
	93: kindOf[EvaluateJob](2),
	94: kindOf[UntieAlloc](2),
	95: kindOf[TakeDisk](2),

	120: kindOf[PutRepository](2),
	121: kindOf[DeleteRepository](2),
	122: kindOf[NoteRepository](2),
	123: kindOf[StartCopier](2),
	124: kindOf[RemoveCopier](2),
	125: kindOf[AdvanceCopier](2),
	126: kindOf[ReportCopier](2),
	127: kindOf[FailCopier](2),

	100: kindOf[ChooseWitnesses](2),
	101: kindOf[ReportWitnesses](2),
	102: kindOf[RevokeLeases](2),
	103: kindOf[RecordTestimony](2),
	104: kindOf[BeginAbsence](2),
	105: kindOf[EndAbsence](2),

	110: kindOf[BeginShutdown](2),

	130: kindOf[StartBackups](2),
	131: kindOf[AdvanceBackup](2),
	132: kindOf[EndBackupCall](2),
	133: kindOf[DeleteBackup](2),
	134: kindOf[ForgetBackups](2),
	135: kindOf[AdvanceSchedule](2),
	160: kindOf[CreateGroupSnapshot](2),
	161: kindOf[GrowVolume](2),

	150: kindOf[StartRestore](2),
	151: kindOf[AdvanceReplacement](2),
	152: kindOf[CancelReplacement](2),
	154: kindOf[ExpireVolume](2),
	155: kindOf[StartMove](2),
	156: kindOf[LimitMove](2),

	170: kindOf[PutVariable](2),
	171: kindOf[DeleteVariable](2),
	172: kindOf[ReportServices](2),
	173: kindOf[AddSigningKey](2),
	174: kindOf[RefreshSecrets](2),
	175: kindOf[DeleteService](2),

	190: kindOf[SetStateBackups](2),
	191: kindOf[AskStateBackup](2),
	192: kindOf[AdvanceStateBackups](2),
	193: kindOf[EndStateBackup](2),
	194: kindOf[EndStateRetention](2),
}

// CommandNames returns the names of the commands' types, in order.
func CommandNames() (names []string) {
	for _, k := range kinds {
		names = append(names, k.typ.Name())
	}
	slices.Sort(names)
	return names
}

type kind struct {
	typ reflect.Type
	// since is the first format that knows the command.
	since byte
}

func kindOf[T any, _ interface {
	*T
	Command
}](since byte) kind {
	return kind{reflect.TypeFor[T](), since}
}

var kindNumbers = func() map[reflect.Type]byte {
	numbers := map[reflect.Type]byte{}
	for number, k := range kinds {
		numbers[reflect.PointerTo(k.typ)] = number
	}
	return numbers
}()

// handle sorts map keys, so that equal states give equal bytes.
var handle = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{WriteExt: true}
	h.Canonical = true
	return h
}()

// Making a codec costs more than most entries do: see docs/performance.md.
var (
	encoders = sync.Pool{New: func() any { return codec.NewEncoderBytes(new([]byte), handle) }}
	decoders = sync.Pool{New: func() any { return codec.NewDecoderBytes([]byte{}, handle) }}
)

// Encode returns a log entry for a cluster in the format: a format byte, a kind byte, then the
// leader's time and the command in msgpack. It refuses a command or a field that the format lacks.
func Encode(format int, now time.Time, cmd Command) ([]byte, error) {
	number, ok := kindNumbers[reflect.TypeOf(cmd)]
	if !ok {
		return nil, errs.Errorf(errs.Internal, "command %T has no number", cmd)
	}
	if raise, ok := cmd.(*RaiseFormat); ok {
		format = max(format, raise.Format)
	}
	if err := checkFormat(int(kinds[number].since), format); err != nil {
		return nil, err
	}
	entry, err := encode(byte(format), number, now, cmd)
	if err != nil || len(newerFields(reflect.ValueOf(cmd), format)) == 0 {
		return entry, err
	}
	// The caller's command may share its parts with the state, so fields are dropped from a copy.
	if _, cmd, err = Decode(entry); err != nil {
		return nil, err
	}
	for _, field := range newerFields(reflect.ValueOf(cmd), format) {
		if !field.optional {
			return nil, checkFormat(field.since, format)
		}
		field.value.SetZero()
	}
	return encode(byte(format), number, now, cmd)
}

func encode(format, kind byte, now time.Time, cmd Command) ([]byte, error) {
	body := make([]byte, 0, 1024)
	enc := encoders.Get().(*codec.Encoder)
	defer encoders.Put(enc)
	enc.ResetBytes(&body)
	if err := enc.Encode(now); err != nil {
		return nil, err
	}
	if err := enc.Encode(cmd); err != nil {
		return nil, fmt.Errorf("encode %T: %w", cmd, err)
	}
	return append([]byte{format, kind}, body...), nil
}

// Decode reads a log entry. A server that cannot must stop: skipping it would split the state.
func Decode(entry []byte) (time.Time, Command, error) {
	var now time.Time
	if len(entry) < 2 {
		return now, nil, fmt.Errorf("a log entry of %d bytes is too short", len(entry))
	}
	if entry[0] > Format {
		return now, nil, &NewerFormatError{int(entry[0])}
	}
	k, ok := kinds[entry[1]]
	if !ok {
		return now, nil, fmt.Errorf("a log entry has the unknown kind %d", entry[1])
	}
	cmd := reflect.New(k.typ).Interface().(Command)
	dec := decoders.Get().(*codec.Decoder)
	defer decoders.Put(dec)
	dec.ResetBytes(entry[2:])
	if err := dec.Decode(&now); err != nil {
		return now, nil, fmt.Errorf("decode the time of a log entry: %w", err)
	}
	if err := dec.Decode(cmd); err != nil {
		return now, nil, fmt.Errorf("decode %T: %w", cmd, err)
	}
	return now, cmd, nil
}
