package work_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine/work"
)

var errPlain = errors.New("it failed")

func TestErrorAsksForWhatItsMostPatientPartDoes(t *testing.T) {
	soon := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	later := soon.Add(time.Hour)
	rejected := work.Reject(errPlain)
	harmless := work.NotHappened(errPlain)
	for name, c := range map[string]struct {
		err  error
		want work.Verdict
	}{
		"a plain error is retried":            {errPlain, work.Verdict{}},
		"wrapping keeps a rejection":          {fmt.Errorf("pay: %w", rejected), work.Verdict{Poison: true}},
		"all must be rejected":                {errors.Join(rejected, errPlain), work.Verdict{}},
		"a wait outranks a rejection":         {errors.Join(rejected, work.WaitFor(soon, errPlain)), work.Verdict{Until: soon}},
		"the sooner of two waits":             {errors.Join(work.WaitFor(later, errPlain), work.WaitFor(soon, errPlain)), work.Verdict{Until: soon}},
		"a failure beside a wait is retried":  {errors.Join(work.WaitFor(soon, errPlain), errPlain), work.Verdict{}},
		"a rejection keeps the proof":         {work.Reject(harmless), work.Verdict{Poison: true, NothingHappened: true}},
		"all must prove that nothing is done": {errors.Join(harmless, errPlain), work.Verdict{}},
		"a part proves nothing of the whole":  {work.PartOfMore(harmless), work.Verdict{}},
	} {
		got := work.VerdictOf(c.err)
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestCodeSurvivesWrappingAndIsNotReadFromText(t *testing.T) {
	wrapped := work.Reject(fmt.Errorf("order 7: %w", work.ErrIDReused))
	if work.CodeOf(wrapped) != work.CodeIDReused {
		t.Errorf("a wrapped error has the code %q", work.CodeOf(wrapped))
	}
	quoted := errors.New(work.ErrIDReused.Error())
	if work.CodeOf(quoted) != work.CodeOther {
		t.Errorf("an error that only quotes another has the code %q", work.CodeOf(quoted))
	}
}

func TestPanicIsAFailureAndAnAbortIsItsError(t *testing.T) {
	rejected := work.Reject(errPlain)
	panicked := work.Recovered(func() error { panic(rejected) })
	if work.OutcomeOf(panicked) != work.Failed {
		t.Errorf("a panic came out as %s", work.OutcomeOf(panicked))
	}
	aborted := work.Recovered(func() error {
		work.Abort(rejected)
		return nil
	})
	if work.OutcomeOf(aborted) != work.Refused {
		t.Errorf("an abort came out as %s", work.OutcomeOf(aborted))
	}
}
