package simulation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// operate runs what a person would type at the command line.
func (w *world) operate(subject string, command func(context.Context, *operator.Operator) error) bool {
	o := operator.New(&services.Services{Store: client{w: w}.store(), Table: ownTable, TimeScale: 1}, w.app)
	err := command(context.Background(), o)
	err = errors.Join(err, o.Close())
	if err != nil {
		w.fail(subject, "the operator's command failed: %v", err)
	}
	return err == nil
}

// pausable returns the names of the functions that can be paused.
func (w *world) pausable() (names []string) {
	for _, fn := range w.app.Functions {
		if !fn.BuiltIn && trigger.Pausable(fn) {
			names = append(names, fn.Name)
		}
	}
	return names
}

func (w *world) pause(function string, lasts time.Duration) {
	w.story.announce("", "%s is PAUSED for %s", function, lasts.Round(time.Millisecond))
	w.disturb(lasts + 15*time.Second)
	w.operate(function, func(ctx context.Context, o *operator.Operator) error { return o.Pause(ctx, function) })
	time.Sleep(lasts)
	w.operate(function, func(ctx context.Context, o *operator.Operator) error { return o.Resume(ctx, function) })
}

// attend deals with the tasks that need a person, and reports false if one should not have needed any.
func (w *world) attend(tasks []row) bool {
	eventsWait := slices.ContainsFunc(tasks, func(task row) bool { return task.text("kind") == "replay" })
	for _, task := range tasks {
		tooSoon := task.text("kind") == "erasure" && eventsWait // It asks for them to be finished first.
		if !task.needsPerson() || tooSoon {
			continue
		}
		attend := w.retry
		if task.text("state") == "stranded" {
			attend = w.resolve
		}
		if !attend(task) {
			return false
		}
	}
	return true
}

// id returns what the operator's commands call a task.
func (r row) id() string {
	id := strings.TrimPrefix(r.key, "!ow:j:")
	if r.partition.Table == ownTable {
		return id
	}
	return r.partition.String() + "/" + id
}

// resolve asks the provider what became of a stranded effect, and tells the app.
func (w *world) resolve(task row) bool {
	key := task.subject()
	isOnce := task.text("name") != ""
	if isOnce {
		key = task.id()
	}
	// A process that stands still between invocations may never get to say what it knows.
	silenced := task.claimer.isDead() || w.hosting == consumption
	if !silenced && w.provider.doubts.of(key) == 0 {
		w.fail(task.id(), "%s is stranded, though %s lives and knows what happened: %s", task.subject(), task.claimer.name, task.text("reason"))
		return false
	}
	decision := operator.Decision{Happened: w.provider.byKey.of(key) > 0}
	if decision.Happened && isOnce {
		decision.Result = encode(key)
	}
	w.story.tell("", "the operator resolves %s of %s: happened is %t", task.id(), task.subject(), decision.Happened)
	return w.operate(task.id(), func(ctx context.Context, o *operator.Operator) error {
		_, err := o.Resolve(ctx, task.id(), decision)
		return err
	})
}

// retry runs a quarantined task again. No storm lasts for all of a task's attempts, so that is no cause.
func (w *world) retry(task row) bool {
	var action operator.Action
	switch {
	case task.text("code") == "partition-changed": // It would make a commit again elsewhere.
		action.Cancel = true
		w.discards.add(task.text("function"))
	case task.text("kind") == "signal": // No workflow is left to take it.
		action.Cancel = true
		w.discards.add("signal for " + orderID.FindString(task.text("reason")))
	case task.text("kind") == "erasure": // What it had left has ended by now. If it stops again, that is for new work, which is kept.
		action.Cancel = w.tries.add("retry "+task.id()) > 2
	case task.text("code") == "astray" && task.claimer.release == 0 && w.release.Load() > 0:
		// The first release cannot follow a workflow that a later one has run. By now it has gone.
	case w.rejections.of(task.subject()) == 0:
		w.fail(task.subject(), "it is quarantined without cause: %s", task.text("reason"))
		return false
	}
	w.story.tell("", "the operator deals with %s: %+v", task.subject(), action)
	return w.operate(task.subject(), func(ctx context.Context, o *operator.Operator) error {
		for result, err := range o.Apply(ctx, operator.Filter{IDs: []string{task.id()}}, action) {
			if err != nil {
				return err
			}
			if result.Verdict == operator.Refused {
				return errors.New(result.Why)
			}
		}
		return nil
	})
}
