package command

import (
	"context"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

func TestInterruptedInputIsNotSaidToHaveEnded(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	must.NoError(t, sendStdin(ctx, strings.NewReader(strings.Repeat("x", 2*stdinChunk)), func(input api.ExecInput) {
		must.False(t, input.Stdin.Close)
		interrupt()
	}))
}
