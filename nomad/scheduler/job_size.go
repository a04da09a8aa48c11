package scheduler

import (
	"encoding/json"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A node is sent all its jobs in one message, and would hear of nothing more if that were over the limit of 64 MiB.
const (
	maxJobsOnNode = 32 << 20
	// largeJob is the size from which a job has to find room. It would take hundreds of smaller ones to use up the rest.
	largeJob = 64 << 10

	lacksRoomForJob = "the definitions of its jobs would pass 32 MiB"
)

// hasRoomFor reports whether the node can be sent the job along with those that it has.
func (r *round) hasRoomFor(job *workload.Job, node *structs.Node) bool {
	if r.sizeOf(job) < largeJob {
		return true
	}
	l := r.load(node)
	if l.jobs == nil {
		l.jobs = map[*workload.Job]bool{}
		for alloc := range r.snap.NodeAllocs(l.node.ID) {
			l.jobs[alloc.Job] = true
		}
	}
	total := r.sizeOf(job)
	for other := range l.jobs {
		total += r.sizeOf(other)
	}
	return l.jobs[job] || total <= maxJobsOnNode
}

// noteJob counts a job that the round gives the node. Only a large one is sure to be counted.
func (r *round) noteJob(job *workload.Job, node *structs.Node) {
	if l := r.loads[node.ID]; l != nil && l.jobs != nil {
		l.jobs[job] = true
	}
}

// sizeOf goes by JSON, which is a little longer than what is sent.
func (r *round) sizeOf(job *workload.Job) int {
	if _, known := r.jobSizes[job]; !known {
		sent, size := *job, byteCount(0)
		sent.Submission = nil
		encoder := json.NewEncoder(&size)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(&sent) // a valid job has no value that JSON lacks
		r.jobSizes[job] = int(size)
	}
	return r.jobSizes[job]
}

type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}
