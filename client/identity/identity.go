// Package identity is the hook that gives a task its signed identities, and a socket to the cluster's API.
package identity

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/background"
	"github.com/pannier-io/pannier/client/internal/notes"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

const retryDelay = time.Second

// Signer has the leader sign one of a task's identities. It does not wait for long.
type Signer func(ctx context.Context, alloc structs.AllocID, task, name string) (*wire.SignReply, error)

// Config is what the hook needs of the node.
type Config struct {
	Sign    Signer
	DialAPI func(context.Context) (net.Conn, error)
	Notes   notes.Key
}

// Hook returns the hook.
func Hook(config Config) hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		if !slices.ContainsFunc(alloc.Current().Group().Tasks, func(t *workload.Task) bool { return len(t.GivenIdentities()) > 0 }) {
			return hook.AllocSteps{}
		}
		work := background.New()
		return hook.AllocSteps{Steps: hook.Steps{Loop: work.Loop}, Task: func(task hook.Task) hook.TaskSteps {
			b := &bearer{Config: config, alloc: alloc, task: task, name: task.Config().Name, identities: task.Config().GivenIdentities(), work: work}
			if len(b.identities) == 0 {
				return hook.TaskSteps{}
			}
			b.note = notes.Of[map[string]token](config.Notes, alloc, b.name, "identities")
			b.tokens = b.note.Load()
			return hook.TaskSteps{Prepare: b.prepare, Recall: b.addTo, Steps: hook.Steps{Loop: b.renew, Close: b.closeSocket}}
		}}
	}}
}

type token struct {
	Text string
	// These are by the node's clock, and zero if it does not expire.
	RenewAt, ExpiresAt time.Time
}

func (t token) isDue(at time.Time) bool {
	return t.Text == "" || !at.IsZero() && !time.Now().Before(at)
}

// A bearer is one task.
type bearer struct {
	Config
	alloc      hook.Alloc
	task       hook.Task
	name       string
	identities []workload.Identity
	work       *background.Group
	note       notes.Note[map[string]token]
	// stopSocket is nil until that is open.
	stopSocket func()

	mu     sync.Mutex
	tokens map[string]token
}

func (b *bearer) token(name string) token {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tokens[name]
}

func (b *bearer) addTo(facts *taskenv.Facts) {
	for _, identity := range b.identities {
		if name := "NOMAD_TOKEN"; identity.Env {
			if identity.Name != workload.DefaultIdentity {
				name += "_" + workload.ShellName(identity.Name)
			}
			facts.Defaults = structs.Overlay(facts.Defaults, map[string]string{name: b.token(identity.Name).Text})
		}
	}
	facts.Defaults = structs.Overlay(facts.Defaults, map[string]string{"NOMAD_UNIX_ADDR": "unix://" + facts.SecretsDir + "/" + socketName})
}

// prepare needs no server for a task that restarts with tokens that are still good.
func (b *bearer) prepare(ctx context.Context, plan *hook.Plan) error {
	waiting := hook.Waiting{Task: b.task}
	for _, identity := range b.identities {
		for t := b.token(identity.Name); t.isDue(t.RenewAt); t = b.token(identity.Name) {
			err := b.sign(ctx, identity)
			if err == nil || !t.isDue(t.ExpiresAt) {
				break
			}
			waiting.Note(fmt.Sprintf("the servers to sign identity %q: %v", identity.Name, err))
			if watch.Sleep(ctx, retryDelay); ctx.Err() != nil {
				return ctx.Err()
			}
		}
		if err := b.write(identity); err != nil {
			return err
		}
	}
	b.addTo(&plan.Facts)
	return b.openSocket()
}

func (b *bearer) sign(ctx context.Context, identity workload.Identity) error {
	asked := time.Now()
	reply, err := b.Sign(ctx, b.alloc.Current().ID, b.name, identity.Name)
	if err != nil {
		return err
	}
	fresh := token{Text: reply.Token}
	if reply.TTL > 0 {
		fresh.RenewAt, fresh.ExpiresAt = asked.Add(reply.TTL/2), asked.Add(reply.TTL)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	tokens := map[string]token{}
	maps.Copy(tokens, b.tokens)
	tokens[identity.Name], b.tokens = fresh, tokens
	return nil
}

func (b *bearer) write(identity workload.Identity) error {
	path := "secrets/nomad_" + identity.Name + ".jwt"
	if identity.Name == workload.DefaultIdentity {
		path = "secrets/nomad_token"
	}
	path, err := tmpl.Destination(cmp.Or(identity.Filepath, path))
	if err == nil && identity.File {
		err = b.alloc.Dir().Write(b.name, allocdir.Readable(path, b.token(identity.Name).Text))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err = cmp.Or(err, b.note.Save(b.tokens)); err != nil {
		return fmt.Errorf("identity %q: %w", identity.Name, err)
	}
	return nil
}

// renew replaces each token that expires at half its life.
func (b *bearer) renew(ctx context.Context) {
	if err := b.openSocket(); err != nil {
		b.task.Logger().Warn("cannot open the task's socket to the API", "error", err)
	}
	var renewals sync.WaitGroup
	defer renewals.Wait()
	for _, identity := range b.identities {
		if identity.TTL > 0 {
			renewals.Go(func() { b.keepFresh(ctx, identity) })
		}
	}
}

func (b *bearer) keepFresh(ctx context.Context, identity workload.Identity) {
	for ctx.Err() == nil {
		watch.Sleep(ctx, time.Until(b.token(identity.Name).RenewAt))
		if ctx.Err() != nil || b.sign(ctx, identity) != nil {
			watch.Sleep(ctx, retryDelay)
		} else if err := b.write(identity); err != nil {
			b.task.Logger().Warn("cannot write a new token", "error", err)
		} else {
			hook.React(ctx, b.task, identity.ChangeMode, identity.ChangeSignal, fmt.Sprintf("Identity %q has a new token", identity.Name))
		}
	}
}
