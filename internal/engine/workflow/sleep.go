package workflow

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// Sleep takes a step that ends when the wait is over.
func Sleep(ctx context.Context, name string, wait time.Duration) error {
	b := branchOf(ctx)
	if b == nil {
		return notInWorkflow(fmt.Sprintf("Sleep %q", name))
	}
	return b.take(ctx, layout.SleepStep, Named{Name: name}, func(s *step) error {
		if !s.isRecorded() {
			err := s.admit(ctx)
			if err != nil {
				return err
			}
			s.open(b.probeSleep(ctx, wait))
		}
		switch {
		case b.stopping() && !sleptEarlier(s.entry.Step, s.run.journal.state()):
			return errStopped
		case !s.timeIsUp():
			return s.wait("")
		}
		s.finish(nil, nil)
		return nil
	})
}

// open records the end of a wait that the workflow has just come to.
func (s *step) open(wait time.Duration) {
	s.entry.Step.Until = time.Now().Add(wait).UTC()
	s.save()
}

func (s *step) timeIsUp() bool { return !time.Now().Before(s.entry.Step.Until) }

// wait returns the error that halts the branch until the step's time is up. It may also wait for something else.
func (s *step) wait(forWhat string) error {
	until := s.entry.Step.Until
	cause := fmt.Errorf("%w%s in step %q until %s", errWaiting, forWhat, s.entry.Step.Name, until.Format(time.RFC3339))
	// Round up to what storage keeps, so that the job is never woken early.
	return work.WaitFor(until.Add(time.Microsecond-1).Truncate(time.Microsecond), cause)
}
