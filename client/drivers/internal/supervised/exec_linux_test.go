package supervised

import (
	"encoding/json"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestExecAsksForARestartIfTheSupervisorIsOld(t *testing.T) {
	run := At(t.TempDir())
	file, err := run.listen()
	must.NoError(t, err)
	defer file.Close()
	listener, err := net.FileListener(file)
	must.NoError(t, err)
	var old sync.WaitGroup
	defer old.Wait()
	defer listener.Close()
	old.Go(func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_ = json.NewDecoder(conn).Decode(new(struct{ Op string }))
			_, _ = io.WriteString(conn, `{"Error":"the task's supervisor is too old for \"exec\": restart the task"}`+"\n")
		}
	})

	_, err = run.Exec(t.Context(), drivers.ExecSpec{Command: []string{"cat"}, Stdin: strings.NewReader("unread")})
	must.ErrorContains(t, err, "earlier version")
	must.Eq(t, errs.Conflict, errs.ClassOf(err))
}
