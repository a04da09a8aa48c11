package convert

import (
	"fmt"

	"github.com/pannier-io/pannier/command/internal/conf"
	"github.com/pannier-io/pannier/structs"
)

// maxFindings bounds the errors, and the warnings, about one job.
const maxFindings = 100

type findings struct{ errors, warnings []string }

// block is a place in the job, about which findings are made.
type block struct {
	path string
	*findings
}

func invalid(format string, args ...any) error {
	return structs.Errorf(structs.ErrInvalid, format, args...)
}

func (b block) in(kind, name string) block {
	return block{b.path + kind + " " + conf.Quote(name) + ": ", b.findings}
}

func (b block) note(list *[]string, text string) {
	if len(*list) < maxFindings {
		*list = append(*list, b.path+text)
	}
}

func (b block) errorf(format string, args ...any) { b.note(&b.errors, fmt.Sprintf(format, args...)) }

// refuseIf reports a feature that Pannier lacks and that a task may depend on.
func (b block) refuseIf(used bool, feature, advice string) {
	if used {
		b.note(&b.errors, withAdvice(feature+" is not supported", advice))
	}
}

// warnIf reports a feature that Pannier lacks and that is safe to leave out.
func (b block) warnIf(used bool, feature, effect string) {
	if used {
		b.note(&b.warnings, withAdvice(feature+" is ignored", effect))
	}
}

func withAdvice(text, advice string) string {
	if advice == "" {
		return text
	}
	return text + ": " + advice
}
