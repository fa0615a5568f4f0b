package engine_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/runtime"
)

// deploySteps starts a build whose handler takes each named step. A name is of a commit that counts in "a", unless it starts with "once".
func (r *rig) deploySteps(version string, effects *int, names ...string) *process {
	time.Sleep(time.Second) // for the build before it to record its steps
	r.app = runtime.New()
	r.build = version
	r.handle(receipt, func(ctx context.Context, _ input) (err error) {
		for _, name := range names {
			if strings.HasPrefix(name, "once") {
				_, err = onceward.Once(ctx, name, func(context.Context, string) (int, error) { *effects++; return 1, nil })
			} else {
				err = addTo(ctx, "a", name)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return r.start()
}

// reads counts the requests for an event that write nothing, once the process has nothing else to do.
func (p *process) reads(id string) int64 {
	time.Sleep(3 * time.Second)
	var reads atomic.Int64
	p.always(func(q request) bool {
		if len(q.ops) == 0 && q.partition.Key == "a" {
			reads.Add(1)
		}
		return false
	}, failBefore)
	defer p.mend()
	p.deliver(id, keyA)
	return reads.Load()
}

func TestRenamedStepIsNotTakenAgain(t *testing.T) {
	for name, c := range map[string]struct{ before, after []string }{
		"TheOnlyCommit": {[]string{"meter"}, []string{"record"}},
		"ALaterCommit":  {[]string{"open", "meter"}, []string{"open", "record"}},
		"AOnce":         {[]string{"open", "once charge"}, []string{"open", "once pay"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				effects := 0
				steps := func() int { return r.count("a") + effects }
				r.deploySteps("old", &effects, c.before...).deliver("e1", keyA)
				p := r.deploySteps("new", &effects, c.after...)
				p.deliver("e2", keyA)
				p.deliver("e1", keyA)
				p.deliver("e2", keyA)
				want(r, "steps", steps(), 2*len(c.before))
				want(r, "the reason names the old step", strings.Contains(p.onlyJob(layout.Quarantined).Reason, c.before[len(c.before)-1]), true)

				r.deploySteps("old", &effects, c.before...).deliver("e2", keyA)
				want(r, "steps after a rollback", steps(), 2*len(c.before))
			})
		})
	}
}

func TestAddedStepIsNoRename(t *testing.T) {
	bubble(t, func(r *rig) {
		p := r.deploySteps("old", nil, "meter")
		p.deliver("e1", keyA)
		p.deliver("e2", keyA)
		usual := p.reads("e3")

		p = r.deploySteps("new", nil, "audit", "meter")
		p.deliver("e1", keyA) // nothing shows yet that the build still meters
		_, err := p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), task.RetryOptions{Force: true})
		r.must(err)
		p.recover()
		want(r, "count", r.count("a"), 4)

		p = r.deploySteps("newer", nil, "audit", "meter")
		p.deliver("e2", keyA)
		want(r, "count", r.count("a"), 5)
		p.deliver("e4", keyA)
		want(r, "reads", p.reads("e5"), 2*usual)
	})
}

func TestNamesThatFollowTheDataAreNoRenames(t *testing.T) {
	bubble(t, func(r *rig) {
		r.deploySteps("old", nil, "round 1").deliver("e1", keyA)
		r.deploySteps("new", nil, "round 2").deliver("e1", keyA)
		want(r, "count", r.count("a"), 2)

		var names []string
		for letter := 'a'; letter <= 'z'; letter++ {
			names = append(names, fmt.Sprintf("customer %c", letter))
		}
		r.deploySteps("newer", nil, names...).deliver("e2", keyA)
		r.deploySteps("newest", nil, "customer other").deliver("e2", keyA)
		want(r, "count", r.count("a"), 29)
	})
}
