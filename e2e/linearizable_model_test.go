//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

type jobRequestKind string

const (
	readJob      jobRequestKind = "read"
	readJobStale jobRequestKind = "stale read"
	writeJob     jobRequestKind = "write"
	swapJob      jobRequestKind = "check-and-set"
	purgeJob     jobRequestKind = "purge"
)

// jobVersion is one write of a job, or the zero value for no job. No two writes have one value.
type jobVersion struct {
	value string
	index uint64
}

type jobRequest struct {
	kind       jobRequestKind
	key, value string
	// expected is what a check-and-set wants to replace.
	expected jobVersion
}

type requestOutcome string

const (
	answered requestOutcome = "ok"
	// refused is a check-and-set's conflict, or a purge of no job.
	refused        requestOutcome = "refused"
	nothingDone    requestOutcome = "nothing was done"
	outcomeUnknown requestOutcome = "unknown"
)

type jobAnswer struct {
	outcome requestOutcome
	// version is what was read or written.
	version jobVersion
}

// jobModel has each job as a register of its value.
var jobModel = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		value, request, answer := state.(string), input.(jobRequest), output.(jobAnswer)
		if request.kind == readJob || request.kind == readJobStale {
			return answer.version.value == value, value
		}
		if request.kind == swapJob && value != request.expected.value || request.kind == purgeJob && value == "" {
			return answer.outcome != answered, value
		}
		return answer.outcome != refused, request.value
	},
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(jobRequest).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	DescribeOperation: func(input, output any) string { return fmt.Sprintf("%+v: %+v", input, output) },
}

// apiHistory sends requests and records them. It is safe for concurrent use.
type apiHistory struct {
	t                        *testing.T
	began                    time.Time
	serial, applied, unknown atomic.Int64

	mu         sync.Mutex
	operations []porcupine.Operation
}

func (h *apiHistory) send(ctx context.Context, server *cluster.Host, request jobRequest) jobAnswer {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	if request.kind == writeJob || request.kind == swapJob {
		request.value = fmt.Sprint(server.Name, "-", h.serial.Add(1))
	}
	op := porcupine.Operation{Input: request, Call: int64(time.Since(h.began))}
	version, err := request.send(ctx, server.API())
	op.Return = int64(time.Since(h.began))
	answer := jobAnswer{h.outcomeOf(request.kind, err), version}
	switch isRead := request.kind == readJob || request.kind == readJobStale; {
	case answer.outcome == nothingDone, answer.outcome == outcomeUnknown && isRead:
		return answer // so a write that does take effect has no place in the history
	case answer.outcome == outcomeUnknown:
		op.Return = math.MaxInt64
		h.unknown.Add(1)
	case answer.outcome == answered && !isRead:
		h.applied.Add(1)
	}
	op.Output = answer
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, op)
	return answer
}

func (r jobRequest) send(ctx context.Context, client *api.Client) (jobVersion, error) {
	switch r.kind {
	case purgeJob:
		_, err := client.StopJob(ctx, r.key, true)
		return jobVersion{}, err
	case readJob, readJobStale:
		job, _, err := client.Job(ctx, r.key, api.Query{Stale: r.kind == readJobStale})
		if api.StatusOf(err) == http.StatusNotFound {
			return jobVersion{}, nil
		} else if err != nil {
			return jobVersion{}, err
		}
		return jobVersion{job.Meta["value"], *job.JobModifyIndex}, nil
	}
	job := harness.Service(r.key)
	job.Meta = map[string]string{"value": r.value}
	reply, err := client.RegisterJob(ctx, api.JobRequest{Job: job.Job, EnforceIndex: r.kind == swapJob, JobModifyIndex: r.expected.index})
	if err != nil {
		return jobVersion{}, err
	}
	return jobVersion{r.value, reply.JobModifyIndex}, nil
}

// outcomeOf reads an error as the API's manual says to.
func (h *apiHistory) outcomeOf(kind jobRequestKind, err error) requestOutcome {
	switch status := api.StatusOf(err); {
	case err == nil:
		return answered
	case status == http.StatusConflict && kind == swapJob, status == http.StatusNotFound && kind == purgeJob:
		return refused
	case status == http.StatusServiceUnavailable && !strings.Contains(err.Error(), "have taken effect"), errors.Is(err, syscall.ECONNREFUSED):
		return nothingDone
	case status != 0 && status != http.StatusServiceUnavailable && status != http.StatusGatewayTimeout:
		h.t.Errorf("a %s was answered with %d: %v", kind, status, err)
	}
	return outcomeUnknown
}
