package meter

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestProgressGuessesNoTimeFromTheFirstBytes(t *testing.T) {
	var m Meter
	m.Add(1000).Done.Store(1)
	m.began = time.Now().Add(-time.Second)
	must.Zero(t, m.Progress().Left)
	m.began = time.Now().Add(-2 * warmUp)
	must.Positive(t, m.Progress().Left)
}
