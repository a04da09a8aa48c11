package rpc

import (
	"context"
	"sync"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

// watching starts a watch from a link whose server is silent. The follower first names that one, and then what it is sent.
func watching(t *testing.T) (l *Link, silent, follower string, answer func(leader string, err error)) {
	silent, follower = fallsSilent(t), serve(t, &Server{Mux: saying("follower")})
	l = link(t, LinkConfig{Servers: []string{silent}})
	_, err := l.Session(t.Context())
	must.NoError(t, err)
	l.SetServers([]string{silent, follower})
	must.True(t, l.needsPings(silent))

	asked, answers := make(chan string), make(chan func() (string, error))
	var watch sync.WaitGroup
	watch.Go(func() {
		l.watchOneLeader(t.Context(), func(ctx context.Context, server Target, known string) (string, error) {
			reply, err := echo.Call(ctx, server, &note{})
			if err != nil || known == "" {
				return silent, err
			}
			asked <- reply.Text
			return (<-answers)()
		})
	})
	must.Eq(t, "follower", <-asked)
	return l, silent, follower, func(leader string, err error) {
		answers <- func() (string, error) { return leader, err }
		watch.Wait()
	}
}

func TestAWatchedLeaderGetsNoPingsAndIsLeftForTheNext(t *testing.T) {
	l, silent, follower, answer := watching(t)
	must.False(t, l.needsPings(silent))
	must.True(t, l.needsPings(follower))
	answer(follower, nil)
	must.True(t, l.isAt(follower))
}

func TestPingsStartAgainWhenTheWatchFails(t *testing.T) {
	l, silent, _, answer := watching(t)
	answer("", errs.Errorf(errs.Unavailable, "no leader"))
	must.True(t, l.needsPings(silent))
	must.True(t, l.isAt(silent))
}

func TestOnlyTheLeaderIsWatched(t *testing.T) {
	l := linkTo(t, saying("follower"))
	_, err := l.Session(t.Context())
	must.NoError(t, err)
	own := l.Servers()[0]
	l.SetServers([]string{"leader", own})
	l.watchOneLeader(t.Context(), func(context.Context, Target, string) (string, error) {
		must.True(t, l.needsPings(own))
		return "leader", nil
	})
	must.True(t, l.isAt(own))
}
