package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestALongListIsComparedLessOften(t *testing.T) {
	settings := structs.DefaultStorageSettings().Defaults
	for listed, want := range map[int]time.Duration{0: time.Minute, 10_000: time.Minute, 100_000: 10 * time.Minute} {
		must.Eq(t, want, driftPause(settings, listed))
	}
	settings.DriftMaxDisks = 0
	must.Eq(t, time.Minute, driftPause(settings, 100_000))
}
