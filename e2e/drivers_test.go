//go:build linux

package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/structs"
)

func TestADeleteSaysSoWhenTheCreateIsNeverAnswered(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	w.Provider.Inject("db", provider.Create, provider.Trouble{Code: codes.Aborted})
	ctx, cancel := context.WithCancel(w.Ctx)
	var creating sync.WaitGroup
	creating.Go(func() { _, _ = w.API().CreateVolume(ctx, harness.Spec("db")) }) // it waits in vain
	w.AwaitCalls("db", provider.Create, 1)
	cancel()
	creating.Wait()

	says(t, w, false, "volume delete db", `will not say whether it made a disk named "db"`, "Aborted")
	says(t, w, true, "volume explain db", "pannier volume deregister -force db")
	says(t, w, true, "volume deregister -force -yes db", `may have made a disk named "db"`)
}

func TestReadersGetAReadOnlyAttachUntilAWriterComes(t *testing.T) {
	t.Parallel()
	const mode = string(structs.MultiNodeSingleWriter)
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	w.Create(harness.Spec("db", mode))
	reader := harness.Service("reader", "idle").Mount("data", "db", mode)
	reader.Group.Volumes["data"].ReadOnly = true
	w.Run(reader)
	first := w.AwaitAllocs("reader", "running", 1)[0]

	w.Run(harness.Writer("writer", "db").Mount("data", "db", mode))
	w.AwaitWriter("db", "a", time.Time{})
	must.NotEq(t, first.ID, w.AwaitAllocs("reader", "running", 1)[0].ID)
	must.Len(t, 2, w.Provider.Calls("db", provider.Attach))
}
