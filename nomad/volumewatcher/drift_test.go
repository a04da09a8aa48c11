package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestALongListIsComparedLessOften(t *testing.T) {
	for listed, want := range map[int]time.Duration{0: time.Minute, 10_000: time.Minute, 100_000: 10 * time.Minute} {
		must.Eq(t, want, auditPause(time.Minute, listed))
	}
}
