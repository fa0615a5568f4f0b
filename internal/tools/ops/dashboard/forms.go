package dashboard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

func replay(ctx context.Context, o *operator.Operator, form *submission) (string, error) {
	return apply(ctx, o, form, operator.Action{Accept: task.RetryOptions{Force: form.Has("force"), Unsafe: form.Has("unsafe")}})
}

func discard(ctx context.Context, o *operator.Operator, form *submission) (string, error) {
	return apply(ctx, o, form, operator.Action{Cancel: true})
}

// offers are the risks that a person may accept after a refusal. A stranded task
// has none, because its own page asks the right question.
var offers = map[error]*offer{
	operator.ErrInDoubt: {Label: "Replay anyway: effects may double", Path: "/replay", Accept: "force"},
	task.ErrTooOld:      {Label: "Replay anyway: effects may double", Path: "/replay", Accept: "force"},
	task.ErrUnsafe:      {Label: "Run it once more: what it did is repeated", Path: "/replay", Accept: "unsafe"},
}

// apply acts on one task, or on a group as the person saw it.
func apply(ctx context.Context, o *operator.Operator, form *submission, action operator.Action) (string, error) {
	f := operator.Filter{IDs: form.Values["id"]}
	if len(f.IDs) == 0 {
		asOf, err := time.Parse(time.RFC3339Nano, form.Get("asof"))
		f = operator.Filter{Group: form.Get("group"), AsOf: asOf, States: []layout.State{layout.Quarantined}}
		if err != nil || f.Group == "" {
			return "", errors.New("the form names no task and no group")
		}
	}
	tally := &operator.Summary{}
	var last, refused operator.Result
	for result, err := range o.Apply(ctx, f, action) {
		if err != nil && len(tally.Tally) > 0 {
			return "", fmt.Errorf("stopped after %s: %w", tally, err)
		} else if err != nil {
			return "", err
		}
		last = result
		if result.Verdict == operator.Refused {
			refused = result
		}
		tally.Add(result)
		form.progress(fmt.Sprintf("Working: %s so far…", tally))
	}
	switch {
	case refused.Obstacle != nil:
		return "", refusal{error: fmt.Errorf("%s: %w", tally, refused.Obstacle), offer: offers[refused.Obstacle]}
	case refused.Why != "":
		return "", fmt.Errorf("%s: %s", tally, refused.Why)
	case len(tally.Tally) == 0:
		return "These have already been replayed or discarded, so nothing changed.", nil
	case len(f.IDs) == 1 && last.Verdict != operator.Queued:
		return fmt.Sprintf("Done: %s. %s", tally.Tally, sentence(last.Why)), nil
	}
	return fmt.Sprintf("Done: %s.", tally), nil
}

func pause(ctx context.Context, o *operator.Operator, form *submission) (string, error) {
	name := form.Get("function")
	form.pause = &pauseState{function: name, paused: true}
	return name + " is paused on every instance.", o.Pause(ctx, name)
}

func resume(ctx context.Context, o *operator.Operator, form *submission) (string, error) {
	name := form.Get("function")
	form.pause = &pauseState{function: name}
	return name + " is running again.", o.Resume(ctx, name)
}
