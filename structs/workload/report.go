package workload

import (
	"maps"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

// Shortened returns the update with no message over errs.MaxMessage. An error may quote anything that a job says.
func (u AllocUpdate) Shortened() AllocUpdate {
	u.Description, u.Tasks = errs.Shorten(u.Description, errs.MaxMessage), maps.Clone(u.Tasks)
	for name, task := range u.Tasks {
		task.Events = slices.Clone(task.Events)
		for i, event := range task.Events {
			task.Events[i].Message = errs.Shorten(event.Message, errs.MaxMessage)
		}
		u.Tasks[name] = task
	}
	return u
}

// Size is no less than the bytes that the update takes in a message.
func (u AllocUpdate) Size() int {
	const fixed = 200
	size := fixed + len(u.Description)
	for name, task := range u.Tasks {
		size += fixed + len(name)
		for _, event := range task.Events {
			size += fixed + len(event.Message)
		}
	}
	return size
}
