package structs

import (
	"testing"
	"time"

	"github.com/shoenig/test"
)

func TestRoundsGoOnWhileTheyShrink(t *testing.T) {
	for _, c := range []struct {
		seconds []float64
		want    RoundVerdict
	}{
		{nil, AnotherRound},
		{[]float64{0.9}, StopUsers},
		{[]float64{5}, AnotherRound},
		{[]float64{600, 100, 20}, AnotherRound},
		{[]float64{600, 20, 19}, StopUsers},
		{[]float64{600, 100, 99}, Outrun},
		{[]float64{1 << 16, 1 << 15, 1 << 14, 1 << 13, 1 << 12, 1 << 11, 1 << 10, 1 << 9, 1 << 8, 1 << 7}, Outrun},
	} {
		var rounds []Round
		for _, seconds := range c.seconds {
			rounds = append(rounds, Round{Done: true, Took: time.Duration(seconds * float64(time.Second))})
		}
		test.Eq(t, c.want, JudgeRounds(rounds, time.Minute), test.Sprint(c.seconds))
	}
}
