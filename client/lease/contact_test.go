package lease

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
)

func TestAnAnswerThatMayPredateAGapConfirmsNoLease(t *testing.T) {
	// The boot clock is all that there is to go back on.
	length := time.Duration(drivers.Now())
	var c Contact
	must.False(t, c.Covers(length))

	c.Acknowledged(1)
	c.Mark()
	must.False(t, c.Covers(length))
	must.True(t, c.Covers(10*length))

	c.Acknowledged(drivers.Now())
	must.False(t, c.Covers(length))
	c.Mark()
	must.True(t, c.Covers(length))
}

func TestALateReplyDoesNotMoveTheLeaseBack(t *testing.T) {
	var c Contact
	_, moved := c.Last()
	c.Acknowledged(20)
	<-moved
	c.Acknowledged(10)
	last, _ := c.Last()
	must.Eq(t, 20, last)
}
