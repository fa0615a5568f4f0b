package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

func TestWhichDeploymentsAreTheSameApp(t *testing.T) {
	// A function is "Name:type", or "Former>Name:type". The verdict is about the last deployment's last function.
	const admitted, held, refused = "admitted", "held", "refused"
	shop, other := roster.Deployment{Program: "shop"}, roster.Deployment{Program: "other"}
	for name, c := range map[string]struct {
		deployments string
		last        roster.Deployment
		verdict     string
	}{
		"adds and removes":            {"A:a B:b | B:b C:c", shop, admitted},
		"rolls far back":              {"A:a | A:a B:b | B:b | A:a", shop, admitted},
		"adds a second subscriber":    {"A:a | A:a B:a", shop, admitted},
		"moves its main package":      {"A:a B:b | A:a B:b C:c", other, admitted},
		"another app":                 {"A:a | B:b", shop, refused},
		"another app, one name alike": {"Health:h A:a | Health:h B:b", other, refused},
		"replaces every function":     {"A:a | B:b", roster.Deployment{Program: "shop", Retired: []string{"A"}}, admitted},
		"renames":                     {"K:k A:a | K:k B:a", shop, held},
		"renames in two steps":        {"K:k A:a | K:k | K:k B:a", shop, held},
		"renames with Formerly":       {"A:a | A>B:a", shop, admitted},
		"drops Formerly":              {"A:a | A>B:a | B:a", shop, held},
		"says that it is new":         {"K:k A:a | K:k B:a", roster.Deployment{Program: "shop", Retired: []string{"A"}}, admitted},
		"renames in development":      {"A:a | B:a", roster.Deployment{Program: "shop", Development: true}, admitted},
		"another app in development":  {"A:a | B:b", roster.Deployment{Program: "other", Development: true}, refused},
	} {
		t.Run(name, func(t *testing.T) {
			rows, deployments := memory.New(), strings.Split(c.deployments, "|")
			var err error
			for i, functions := range deployments {
				config := engine.Config{Store: rows, Deployment: shop}
				if i == len(deployments)-1 {
					config.Deployment = c.last
				}
				var fn *work.Function
				for text := range strings.FieldsSeq(functions) {
					parts := strings.FieldsFunc(text, func(r rune) bool { return r == '>' || r == ':' })
					n := len(parts)
					fn = &work.Function{Function: manifest.Function{Name: parts[n-2], Formerly: parts[:n-2], Trigger: manifest.Event, Filter: manifest.Filter{Types: parts[n-1:]}}}
					config.Functions = append(config.Functions, fn)
				}
				err = engine.New(config).Roster.Admit(t.Context(), fn)
			}
			if got := map[bool]string{true: held, false: refused}[errors.Is(err, roster.ErrHeld)]; err == nil && c.verdict != admitted || err != nil && got != c.verdict {
				t.Errorf("got %v, want it %s", err, c.verdict)
			}
		})
	}
}

func TestAnotherAppTakesAndLeavesNothing(t *testing.T) {
	for _, rosterless := range []bool{false, true} {
		bubble(t, func(r *rig) {
			s := r.schedules(leased, incrementAndFinish)
			shop := r.start()
			shop.deliver("e1", keyA)
			due := shop.dueEvent(s.at)
			if rosterless { // as an earlier release leaves its table
				r.must(shop.in.Engine.DB.Writes.Write(r.Context(), shop.in.Engine.DB.Table.Control(), layout.Body{}.Deletes(layout.RosterKey, "")...))
			}

			r.app = runtime.New()
			runtime.OnEvent(r.app, "Welcome", added, receipt, func(context.Context, onceward.Event[input]) error { return onceward.Reject(errInjected) })
			mail := r.start()
			mail.runJob(due)
			want(r, "acknowledged", mail.post("Welcome", "event", rawEvent("e2", keyA)), false)
			mail.recover()
			want(r, "the log names the cure", r.logged("ONCEWARD_TABLE") > 0, true)
			want(r, "attempts", shop.onlyJob(layout.Pending).Attempts, 0)
			foreign, err := shop.in.Engine.Roster.IsForeign(r.Context(), "WELCOME")
			r.must(err)
			want(r, "its dead letters are left alone", foreign, true)
			shop.recover()
			want(r, "count", r.count("a"), 1)
			shop.wantAllDone()
		})
	}
}

func TestRenamedFunctionWaitsUntilItIsExplained(t *testing.T) {
	bubble(t, func(r *rig) {
		deploy := func(name string, options ...runtime.Option) *process {
			r.app = runtime.New()
			runtime.OnJob(r.app, "Run", addLater, leased, incrementAndFinish)
			runtime.OnEvent(r.app, name, added, receipt, func(ctx context.Context, _ onceward.Event[input]) error {
				_, err := onceward.Commit(ctx, counters.Partition("a"), "add", incrementAndPublish)
				return err
			}, options...)
			return r.start()
		}
		problems := func(p *process) string {
			p.recover()
			status, err := p.in.Engine.Sweeper.Status(r.Context(), 0)
			r.must(err)
			return strings.Join(status.Problems(), ", ")
		}
		deploy("Credit").post("Credit", "event", rawEvent("e1", keyA))
		p := deploy("Handle")
		p.deliver("e1", keyA)
		p.deliver("e2", keyA)
		want(r, "the status names the cure", strings.Contains(problems(p), `runtime.Formerly("Credit")`), true)
		want(r, "count while it is held", r.count("a"), 1)
		halts, err := p.in.Engine.Controls.Halts(r.Context())
		r.must(err)
		stored := halts.Mark(layout.Task{Kind: layout.Replay, State: layout.Pending, Function: "Handle"})
		want(r, "its tasks name the cure", strings.Contains(stored.CurrentReason(), `runtime.Formerly("Credit")`), true)
		want(r, "problems", problems(deploy("Handle", runtime.Formerly("Credit"))), "")
		want(r, "count", r.count("a"), 2)
	})
}

func TestJobFollowsItsTypeToAnotherFunctionsPauseAndLimit(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		r.start().deliver("e1", keyA)

		var runs int
		r.app = runtime.New()
		r.app.Retire("Run")
		runtime.OnJob(r.app, "RunAnew", addLater, leased, func(context.Context, onceward.Job[input]) error {
			runs++
			return errInjected
		}, runtime.MaxAttempts(2))
		p := r.start()
		r.must(p.in.Engine.Controls.Pause(r.Context(), "RunAnew"))
		time.Sleep(time.Until(s.at))
		p.recover()
		want(r, "runs while paused", runs, 0)
		r.must(p.in.Engine.Controls.Resume(r.Context(), "RunAnew"))
		p.recover()
		want(r, "runs", runs, 2)
		p.onlyJob(layout.Quarantined)
	})
}
