package client

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestEachReportFitsAnEntryAndClaimsGoInTheFirst(t *testing.T) {
	const allocs = 6
	long, box := "start"+strings.Repeat("x", 100_000)+"cause", newOutbox()
	tasks := map[string]workload.TaskState{}
	for i := range 100 {
		tasks[fmt.Sprint(i)] = workload.TaskState{Events: slices.Repeat([]workload.TaskEvent{{Message: long}}, 10)}
	}
	for i := range allocs {
		box.addAlloc(workload.AllocUpdate{ID: structs.AllocID(fmt.Sprint(i)), Description: long, Tasks: tasks}, false)
	}
	box.addClaim(structs.ClaimReport{Failure: &structs.Failure{Err: errs.Error{Message: long}}})

	report := box.take()
	must.LessEq(t, errs.MaxMessage, len(report.Claims[0].Failure.Err.Message))
	must.StrHasSuffix(t, "cause", report.Allocs[0].Description)
	sent := 0
	for ; len(report.Allocs) > 0; report = box.take() {
		encoded, err := rpc.Encode(report)
		must.NoError(t, err)
		must.Less(t, 2*maxReportSize, len(encoded))
		sent += len(report.Allocs)
	}
	must.Eq(t, allocs, sent)
	must.Eq(t, long, tasks["0"].Events[0].Message)
}

func TestATaskThatGrowsTooLargeOnItsNodeFails(t *testing.T) {
	part := strings.Repeat("x", 100_000)
	for words, spoil := range map[string]func(*workload.Task){
		"stand for more than 4 MiB": func(task *workload.Task) { task.Env = map[string]string{"A": strings.Repeat("${NOMAD_META_part}", 50)} },
		"user is 100000 bytes long": func(task *workload.Task) { task.User = "${NOMAD_META_part}" },
		"unexpected EOF": func(task *workload.Task) {
			task.Templates = []workload.Template{{Destination: "a", Text: strings.Repeat("{{if 1}}", 20_000)}}
		},
		"come to more than 16 MiB": func(task *workload.Task) {
			for i := range 5 {
				task.Templates = append(task.Templates, workload.Template{Destination: fmt.Sprint(i), Text: strings.Repeat(`{{env "NOMAD_META_part"}}`, 40)})
			}
		},
	} {
		t.Run(words, func(t *testing.T) {
			w := start(t)
			alloc := service("one")
			mainOf(alloc).Meta = map[string]string{"part": part}
			spoil(mainOf(alloc))
			w.place(alloc)
			w.awaitStatus("one", workload.AllocFailed)
			w.awaitEvent("one", words)
		})
	}
}
