package usage

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestACounterOutlivesAProcessThatTakesItsShareAway(t *testing.T) {
	var c counter
	for _, total := range []uint64{100, 150, 20, 25} {
		c.observe(total)
	}
	must.Eq(t, 155, c.sum)
}
