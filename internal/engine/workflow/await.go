package workflow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// ErrTimedOut reports that no signal came in time.
var ErrTimedOut = errors.New("no signal came in time")

// Choice is one of the signals that a step waits for.
type Choice struct {
	Signal string
	// Into points to a variable of the type of the signal's data.
	Into any
	// Validate checks that variable.
	Validate func() error
}

// Await takes a step that ends with the oldest signal among the choices, or with ErrTimedOut.
// It returns which choice that was, and has then filled that choice's variable.
func Await(ctx context.Context, name string, timeout time.Duration, choices ...Choice) (chosen int, err error) {
	b := branchOf(ctx)
	if b == nil {
		return 0, notInWorkflow(fmt.Sprintf("Await %q", name))
	}
	w := &await{timeout: timeout, choices: choices}
	err = b.take(ctx, layout.AwaitStep, Named{Name: name, give: w.give}, func(s *step) error { return w.try(ctx, s) })
	return w.chosen, err
}

// await is one call of Await.
type await struct {
	timeout time.Duration
	choices []Choice
	chosen  int
}

// mail is a signal in the workflow's mailbox.
type mail struct {
	row    store.Row
	choice Choice
}

func (w *await) names() []string {
	names := make([]string, len(w.choices))
	for i, c := range w.choices {
		names[i] = layout.Clip(c.Signal)
	}
	return names
}

// check refuses a wait that could never end as its author means it to.
func (w *await) check() error {
	names := w.names()
	if len(names) == 0 {
		return errors.New("it names no signal")
	}
	for i, c := range w.choices {
		if c.Signal == "" || slices.Index(names, names[i]) != i {
			return fmt.Errorf("the signal %q is empty, or is named twice", names[i])
		}
		err := codec.Storable(c.Into)
		if err != nil {
			return fmt.Errorf("the data of the signal %q would not survive storage: %w", names[i], err)
		}
	}
	return nil
}

// try takes a signal if one has come, and otherwise waits or times out.
func (w *await) try(ctx context.Context, s *step) error {
	err := s.admit(ctx)
	if err != nil {
		return err
	}
	if !s.isRecorded() {
		err = w.check()
		if err != nil {
			return s.branch.pass.hold(s.wrap(err))
		}
		s.entry.Step.Until = time.Now().Add(w.timeout).UTC()
	}
	s.entry.Step.Signal = layout.Clip(strings.Join(w.names(), " or "))
	timeWasUp := s.timeIsUp()
	// In the journal's turn, so that no two branches take one signal.
	err = s.run.journal.inTurn(ctx, func(ctx context.Context) error { return w.receive(ctx, s) })
	switch {
	case errors.Is(err, errUnreadableSignal):
		return s.branch.pass.hold(s.wrap(err))
	case err != nil:
		return s.fail(err)
	case !s.entry.Step.Open:
		return nil
	case timeWasUp:
		s.finish(nil, s.wrap(ErrTimedOut))
		return nil
	}
	if !s.isRecorded() {
		s.save()
	}
	s.run.ending.listening.Store(true)
	return s.wait(fmt.Sprintf(" for the signal %q", s.entry.Step.Signal))
}

var errUnreadableSignal = errors.New("a signal cannot be read")

// receive takes the oldest signal, if there is one. It leaves one that the code cannot read
// where it is, so that none overtakes it, until a person has it set aside.
func (w *await) receive(ctx context.Context, s *step) error {
	inv := s.run.inv
	for {
		next, message, err := w.oldest(ctx, s)
		if err != nil || next.row.Key == "" {
			return err
		}
		if message.Name == "" {
			message.DataVersion = codec.VersionOf(next.choice.Into) // It was stored with neither.
		}
		misfit := codec.ReadStored(codec.Stored{JSON: message.Data, Version: message.DataVersion}, inv.Function().Upcasts, next.choice.Into)
		if misfit == nil {
			misfit = work.Recovered(next.choice.Validate)
		}
		if misfit == nil {
			return w.take(ctx, s, next, message)
		}
		if !inv.Forced() {
			return fmt.Errorf("%w: deploy code that reads it, or set it aside with jobs retry --force: %.100q: %w", errUnreadableSignal, next.choice.Signal, misfit)
		}
		err = setAside(ctx, s, next, message, misfit)
		if err != nil {
			return err
		}
	}
}

// oldest returns the signal that came first of all the choices. Its row has no key if there is none.
func (w *await) oldest(ctx context.Context, s *step) (mail, layout.Message, error) {
	mailbox := s.run.journal.state().Mailbox
	if mailbox.Signals <= mailbox.Taken {
		return mail{}, layout.Message{}, nil // One that comes during this run wakes the job again.
	}
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	first, err := w.peek(ctx, s)
	if err == nil && len(w.choices) > 1 && layout.SignalNumber(first.row.Key) > mailbox.Signals {
		// It may have come between two reads, just after one that the first of them missed.
		first, err = w.peek(ctx, s)
	}
	if err != nil || first.row.Key == "" {
		return mail{}, layout.Message{}, err
	}
	inv := s.run.inv
	message, err := layout.LoadMessage(ctx, s.run.workflows.db, inv.Job().Ref.Partition, first.row)
	return first, message, err
}

// peek reads the oldest signal of each choice, and returns the oldest of those.
func (w *await) peek(ctx context.Context, s *step) (mail, error) {
	inv := s.run.inv
	var first mail
	for _, choice := range w.choices {
		rows, err := seq.Collect(s.run.workflows.db.Range(ctx, inv.Job().Ref.Partition, layout.WithPrefix(inv.Job().SignalPrefix(choice.Signal), 1)))
		if err != nil {
			return mail{}, fmt.Errorf("read the workflow's signals: %w", err)
		}
		if len(rows) > 0 && (first.row.Key == "" || layout.SignalNumber(rows[0].Key) < layout.SignalNumber(first.row.Key)) {
			first = mail{rows[0], choice}
		}
	}
	return first, nil
}

// take moves a signal into the step's entry. That write may land though it fails, so no
// open entry of the step may be left in the queue, to be stored over the signal later.
func (w *await) take(ctx context.Context, s *step, m mail, message layout.Message) error {
	journal := s.run.journal
	err := journal.writeWhile(ctx, func() bool { return journal.backlog.has(s.key) })
	if err != nil {
		return err
	}
	taken := s.entry
	taken.At = time.Now()
	taken.Result = message.Data
	taken.Step.Version = message.DataVersion
	taken.Step.Open = false
	if len(w.choices) > 1 {
		taken.Step.Chosen = layout.Clip(m.choice.Signal)
	}
	err = m.moveTo(ctx, journal, layout.JournalRows(s.key, taken))
	if err != nil {
		return err
	}
	s.entry = taken
	journal.note(s.key, taken)
	return nil
}

// setAside moves a signal to a task of its own, which lists it for a person.
func setAside(ctx context.Context, s *step, m mail, message layout.Message, why error) error {
	job := s.run.inv.Job()
	ref := layout.TaskRef{Partition: job.Ref.Partition, ID: rand.Text()}
	loose, err := layout.NewLooseSignal(ref, layout.Signal{Recipient: job.Recipient(), Message: message}, "the workflow could not read it: "+why.Error())
	if err != nil {
		return err
	}
	rows, err := s.run.workflows.tasks.Prepare(ctx, loose)
	if err != nil {
		return err
	}
	return m.moveTo(ctx, s.run.journal, rows)
}

// moveTo takes the signal out of the mailbox and writes some rows, in one batch. The caller holds the journal's turn.
func (m mail) moveTo(ctx context.Context, j *journal, rows []store.Op) error {
	moves := slices.Concat(rows, layout.BodyOf(m.row).Deletes(m.row.Key, ""))
	return j.amendInTurn(ctx, func(t *layout.Task) {
		t.Chunks = overlay(t.Chunks, moves)
		t.Workflow.Taken++
	})
}

// give finds the choice that a finished step took, and hands it the step's data.
func (w *await) give(s *step) error {
	step := s.entry.Step
	if len(s.entry.Refusal) > 0 {
		return s.give(nil)
	}
	if step.Chosen != "" || len(w.choices) != 1 {
		taken := cmp.Or(step.Chosen, step.Signal)
		w.chosen = slices.Index(w.names(), taken)
		if w.chosen < 0 {
			return s.branch.misfit(step.Name, fmt.Errorf("it took the signal %q, which it no longer waits for", taken))
		}
	}
	into := w.choices[w.chosen].Into
	s.version = codec.VersionOf(into)
	return s.give(into)
}
