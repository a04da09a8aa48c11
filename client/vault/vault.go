// Package vault is the hook that logs a task in to Vault by its identity, and keeps its token alive.
package vault

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/identity"
	"github.com/pannier-io/pannier/client/internal/background"
	"github.com/pannier-io/pannier/client/internal/notes"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// revokeTimeout is short, as an allocation's end waits for it.
const revokeTimeout = time.Second

// Sessions are those of a node's tasks.
type Sessions struct {
	Vault outside.Vault
	Sign  identity.Signer
	Notes notes.Key

	all sync.Map
}

type taskKey struct {
	alloc structs.AllocID
	task  string
}

// Token returns the task's, and a channel that is closed once that may be another. Both are zero for a task with no vault block.
func (s *Sessions) Token(alloc structs.AllocID, task string) (token string, changed <-chan struct{}) {
	found, ok := s.all.Load(taskKey{alloc, task})
	if !ok {
		return "", nil
	}
	own := found.(*session)
	own.monitor.Lock()
	defer own.monitor.Unlock()
	return own.token.Text, own.monitor.ChangedLocked()
}

// Hook returns the hook.
func (s *Sessions) Hook() hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		if !slices.ContainsFunc(alloc.Current().Group().Tasks, func(t *workload.Task) bool { return t.Vault != nil }) {
			return hook.AllocSteps{}
		}
		var sessions []*session
		work := background.New()
		return hook.AllocSteps{
			Steps: hook.Steps{
				Loop:      work.Loop,
				AfterStop: func(ctx context.Context) { revokeAll(ctx, sessions) },
				Close: func() {
					for _, own := range sessions {
						s.all.Delete(own.taskKey)
					}
				},
			},
			Task: func(task hook.Task) hook.TaskSteps {
				if task.Config().Vault == nil {
					return hook.TaskSteps{}
				}
				own := s.newSession(alloc, task, work)
				sessions = append(sessions, own)
				return hook.TaskSteps{Prepare: own.prepare, Recall: own.addTo, Steps: hook.Steps{Loop: own.follow}}
			},
		}
	}}
}

// A session is one task's.
type session struct {
	taskKey
	vault  outside.Vault
	sign   identity.Signer
	policy workload.Vault
	handle hook.Task
	dir    allocdir.Dir
	note   notes.Note[token]
	// start begins to keep the token, the first time.
	start func()

	monitor watch.Monitor
	token   token
	// problem is why there is no token, or no new one. given is the token that the task knows.
	problem error
	given   string
}

func (s *Sessions) newSession(alloc hook.Alloc, task hook.Task, work *background.Group) *session {
	config := task.Config()
	own := &session{
		taskKey: taskKey{alloc.Current().ID, config.Name}, vault: s.Vault.In(config.Vault.Namespace), sign: s.Sign, policy: *config.Vault,
		handle: task, dir: alloc.Dir(), note: notes.Of[token](s.Notes, alloc, config.Name, "vault"),
	}
	own.token, own.start = own.note.Load(), sync.OnceFunc(func() { work.Go(own.keep) })
	own.given = own.token.Text
	s.all.Store(own.taskKey, own)
	return own
}

func (s *session) addTo(facts *taskenv.Facts) {
	s.monitor.Lock()
	defer s.monitor.Unlock()
	if !s.policy.Env {
		return
	}
	added := map[string]string{"VAULT_TOKEN": s.given}
	if s.vault.Namespace != "" {
		added["VAULT_NAMESPACE"] = s.vault.Namespace
	}
	facts.Defaults = structs.Overlay(facts.Defaults, added)
}

func (s *session) prepare(ctx context.Context, plan *hook.Plan) error {
	if s.vault.Address == "" {
		return errs.Errorf(errs.Invalid, "the task needs Vault, and the node's agent file names none")
	}
	s.start()
	for waiting := (hook.Waiting{Task: s.handle}); ; {
		s.monitor.Lock()
		now, problem, changed := s.token, s.problem, s.monitor.ChangedLocked()
		s.monitor.Unlock()
		if now.Text != "" && !now.hasExpired() {
			err := s.give(now)
			s.addTo(&plan.Facts)
			return err
		}
		what := "a token from Vault"
		if problem != nil {
			what += ": " + problem.Error()
		}
		if watch.Until(ctx, changed, waiting.Note(what)); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (s *session) give(t token) error {
	var err error
	if !s.policy.DisableFile {
		err = s.dir.Write(s.task, allocdir.Readable("secrets/vault_token", t.Text))
	}
	if err = cmp.Or(err, s.note.Save(t)); err != nil {
		return fmt.Errorf("write the token from Vault: %w", err)
	}
	s.monitor.Lock()
	defer s.monitor.Unlock()
	s.given = t.Text
	return nil
}

// follow gives a running task each new token.
func (s *session) follow(ctx context.Context) {
	if s.vault.Address == "" {
		return
	}
	s.start()
	for {
		var fresh token
		var adopted bool
		if s.monitor.Await(ctx, func() bool { fresh, adopted = s.token, s.given == ""; return fresh.Text != s.given }) != nil {
			return
		}
		if err := s.give(fresh); err != nil {
			s.handle.Logger().Warn("cannot pass a new token on", "error", err)
			watch.Sleep(ctx, maxRetryDelay)
		} else if !adopted { // else its note is lost, and the token that it has may well be good
			hook.React(ctx, s.handle, s.policy.ChangeMode, s.policy.ChangeSignal, "Vault has given the task a new token")
		}
	}
}

// revokeAll ends the tokens, and with them the leases of the secrets that they have read. Any that it cannot will expire.
func revokeAll(ctx context.Context, sessions []*session) {
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	for _, s := range sessions {
		if client, err := s.vault.Client(s.token.Text); err == nil && s.token.Text != "" && s.vault.Address != "" {
			_ = client.Auth().Token().RevokeSelfWithContext(ctx, "")
		}
	}
}
