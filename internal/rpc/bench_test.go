package rpc

import (
	"testing"

	"github.com/shoenig/test"
)

func BenchmarkCall(b *testing.B) {
	l := linkTo(b, saying("reply"))
	call := func() {
		_, err := echo.Call(b.Context(), l, &note{"request"})
		test.NoError(b, err)
	}
	b.Run("one at a time", func(b *testing.B) {
		for b.Loop() {
			call()
		}
	})
	b.Run("16 for each core", func(b *testing.B) {
		b.SetParallelism(16)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				call()
			}
		})
	})
}
