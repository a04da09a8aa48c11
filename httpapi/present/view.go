// Package present gives stored rows the API's shapes, where several subjects show them. No view holds a volume's
// secret or a mount flag, and a job's secrets are shown only to those who may submit it.
package present

import (
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

// Each never returns nil, so that an empty list is sent as [].
func Each[From, To any](from []From, view func(From) To) []To {
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = view(item)
	}
	return to
}

func eachValue[From, To any](from map[string]From, view func(From) To) map[string]To {
	if from == nil {
		return nil
	}
	to := make(map[string]To, len(from))
	for key, item := range from {
		to[key] = view(item)
	}
	return to
}

func Indexes(create, modify uint64) api.Indexes {
	return api.Indexes{CreateIndex: create, ModifyIndex: modify}
}

func Times(created, modified time.Time) api.Times {
	return api.Times{CreateTime: nanos(created), ModifyTime: nanos(modified)}
}

func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func ValueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func Lines(texts []string) string { return strings.Join(texts, "\n") }
