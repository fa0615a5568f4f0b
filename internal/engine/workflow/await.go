package workflow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// ErrTimedOut reports that no signal came in time.
var ErrTimedOut = errors.New("no signal came in time")

// Await takes a step that ends with the oldest signal of a name, or with ErrTimedOut.
func Await(ctx context.Context, signal string, n Named, timeout time.Duration) error {
	b := branchOf(ctx)
	if b == nil {
		return notInWorkflow(fmt.Sprintf("Await %q", n.Name))
	}
	return b.take(ctx, layout.AwaitStep, n, func(s *step) error {
		err := s.admit(ctx)
		if err != nil {
			return err
		}
		s.entry.Step.Signal = layout.Clip(signal)
		if !s.isRecorded() {
			s.open(timeout)
		}
		timeWasUp := s.timeIsUp()
		// In the journal's turn, so that no two branches take one signal.
		err = s.run.journal.inTurn(ctx, func(ctx context.Context) error { return s.receive(ctx, signal) })
		switch {
		case err != nil:
			return s.fail(err)
		case !s.entry.Step.Open:
			return nil
		case timeWasUp:
			s.finish(nil, s.wrap(ErrTimedOut))
			return nil
		}
		s.run.ending.listening.Store(true)
		return s.wait(fmt.Sprintf(" for the signal %q", signal))
	})
}

// receive moves the oldest signal of a name into the step's entry, in one batch, if there is one.
func (s *step) receive(ctx context.Context, name string) error {
	journal := s.run.journal
	mailbox := journal.state().Mailbox
	if mailbox.Signals <= mailbox.Taken {
		return nil // one that comes during this run wakes the job again
	}
	row, signal, err := s.oldestSignal(ctx, name)
	if err != nil || row.Key == "" {
		return err
	}
	taken := s.entry
	taken.At = time.Now()
	taken.Result = signal.Data
	taken.Step.Version = signal.DataVersion
	taken.Step.Open = false
	moves := append(layout.JournalRows(s.key, taken), layout.BodyOf(row).Deletes(row.Key, "")...)
	err = journal.amendInTurn(ctx, func(t *layout.Task) {
		t.Chunks = overlay(t.Chunks, moves)
		t.Workflow.Taken++
	})
	if err != nil {
		return err
	}
	s.entry = taken
	journal.note(s.key, taken)
	return nil
}

// oldestSignal returns a row with no key if there is none.
func (s *step) oldestSignal(ctx context.Context, name string) (store.Row, layout.Message, error) {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	scope := s.run.scope
	home := scope.Job.Ref.Partition
	rows, err := seq.Collect(scope.DB.Range(ctx, home, layout.WithPrefix(scope.Job.SignalPrefix(name), 1)))
	if err != nil || len(rows) == 0 {
		return store.Row{}, layout.Message{}, err
	}
	signal, err := layout.LoadMessage(ctx, scope.DB, home, rows[0])
	return rows[0], signal, err
}
