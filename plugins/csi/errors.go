package csi

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/structs/errs"
)

type verdict struct {
	class  errs.Class
	reason errs.Reason
}

var (
	infeasible = verdict{class: errs.Infeasible}
	final      = verdict{class: errs.Final}
	inUse      = verdict{errs.Final, errs.ReasonInUse}
	nameTaken  = verdict{errs.Infeasible, errs.ReasonNameTaken}
	noRetry    = verdict{errs.Infeasible, errs.ReasonNoRetry}
)

// verdicts holds the codes that mean something particular for one method. No
// code but Unimplemented makes a step of a release infeasible: nobody can correct
// such a request, so the slow retry would only prolong an outage.
var verdicts = map[string]map[codes.Code]verdict{
	"CreateVolume": {
		codes.InvalidArgument:   infeasible,
		codes.OutOfRange:        infeasible,
		codes.AlreadyExists:     nameTaken,
		codes.ResourceExhausted: {errs.Final, errs.ReasonNoRoom},
	},
	"DeleteVolume": {codes.FailedPrecondition: inUse},
	"ControllerPublishVolume": {
		codes.FailedPrecondition: {errs.Final, errs.ReasonAttachedElsewhere},
		codes.AlreadyExists:      {errs.Final, errs.ReasonAttachedOtherwise},
	},
	"ControllerExpandVolume": {
		codes.InvalidArgument:    infeasible,
		codes.OutOfRange:         infeasible,
		codes.NotFound:           infeasible,
		codes.FailedPrecondition: inUse,
		codes.Unimplemented:      noRetry,
	},
	"NodeExpandVolume": {
		codes.InvalidArgument:    infeasible,
		codes.OutOfRange:         infeasible,
		codes.NotFound:           infeasible,
		codes.FailedPrecondition: noRetry,
		codes.Unimplemented:      noRetry,
	},
	"ControllerModifyVolume": {codes.InvalidArgument: infeasible, codes.Unimplemented: noRetry},
	"CreateSnapshot": {
		codes.InvalidArgument:   infeasible,
		codes.AlreadyExists:     nameTaken,
		codes.ResourceExhausted: {errs.Final, errs.ReasonNoRoom},
	},
	"CreateVolumeGroupSnapshot": {
		codes.InvalidArgument:    infeasible,
		codes.FailedPrecondition: infeasible,
		codes.AlreadyExists:      nameTaken,
		codes.ResourceExhausted:  {errs.Final, errs.ReasonNoRoom},
	},
	"DeleteVolumeGroupSnapshot":  {codes.InvalidArgument: infeasible, codes.FailedPrecondition: inUse},
	"DeleteSnapshot":             {codes.InvalidArgument: infeasible, codes.FailedPrecondition: inUse},
	"ValidateVolumeCapabilities": {codes.InvalidArgument: infeasible, codes.NotFound: infeasible},
	"ListVolumes":                {codes.InvalidArgument: infeasible, codes.Aborted: infeasible},
	"ListSnapshots":              {codes.InvalidArgument: infeasible, codes.Aborted: infeasible},
	"NodeStageVolume":            {codes.InvalidArgument: infeasible},
	"NodePublishVolume":          {codes.InvalidArgument: infeasible},
}

func judge(method string, code codes.Code, sent bool) verdict {
	if !sent {
		return verdict{class: errs.Unavailable}
	}
	if particular, ok := verdicts[method][code]; ok {
		return particular
	}
	switch code {
	case codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.Aborted, codes.ResourceExhausted:
		return verdict{class: errs.Uncertain}
	case codes.Unimplemented:
		return infeasible
	}
	return final
}

// The answers that a caller may take for success. An error that wraps one has its class as well.
var (
	// ErrNotFound is a plugin's word that it does not know the volume.
	ErrNotFound = errors.New("not found")
	// ErrAlreadyExists is a plugin's word that the work is done already, with other arguments.
	ErrAlreadyExists = errors.New("already exists")
)

// callError keeps the plugin's code beside the class.
type callError struct {
	classed *errs.Error
	code    codes.Code
}

func (e *callError) Error() string { return e.classed.Message }
func (e *callError) Unwrap() error { return e.classed }

func (e *callError) Is(target error) bool {
	return target == ErrNotFound && e.code == codes.NotFound || target == ErrAlreadyExists && e.code == codes.AlreadyExists
}

func classify(method string, answer *status.Status, sent bool, hidden []string) error {
	v := judge(method, answer.Code(), sent)
	message := fmt.Sprintf("%s: %s: %s", method, answer.Code(), scrub(answer.Message(), hidden))
	return &callError{&errs.Error{Class: v.class, Reason: v.reason, Message: message}, answer.Code()}
}

func hasCode(err error, code codes.Code) bool {
	call, ok := errors.AsType[*callError](err)
	return ok && call.code == code
}
