package commit_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

var (
	handle  = manifest.Function{Name: "Handle", Trigger: manifest.Event, Declaration: "Receipt"}
	account = layout.UserPartition("accounts", "ada")
)

// process is one instance of an app whose handler commits.
type process struct {
	*parttest.Process
	runner *invocation.Runner
	topic  *parttest.Topic
}

func start(p *parttest.Process) process {
	topic := &parttest.Topic{}
	return process{Process: p, runner: p.Runner(parttest.With(p.Committer(topic))), topic: topic}
}

func run(t *testing.T, test func(process)) {
	t.Helper()
	parttest.Run(t, func(p *parttest.Process) { test(start(p)) }, handle)
}

func (p process) deliver(id string, handler func(context.Context) error) error {
	_, err := p.runner.RunEvent(p.Context(), p.Call, p.Functions.ByName[handle.Name], parttest.Event(id, "{}"), work.Unit{Run: handler}, nil)
	return err
}

type balance struct{ N int }

// addOne adds to the balance, publishes that, and returns the new balance.
func addOne(tx *commit.Tx) ([]byte, error) {
	var b balance
	err := tx.Get("balance", &b)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	b.N++
	tx.Put("balance", &b)
	tx.Publish(event.Event{Type: "added"}, b)
	return []byte(strconv.Itoa(b.N)), nil
}

// add delivers an event whose handler commits addOne. It returns the commit's result, and whether its tail was live.
func (p process) add(id string) (result string, changed bool, err error) {
	err = p.deliver(id, func(ctx context.Context) error {
		encoded, tail, err := commit.Commit(ctx, account, "add", addOne)
		result = string(encoded)
		changed = tail.Changed()
		return err
	})
	return result, changed, err
}

func (p process) wantBalance(want int) {
	p.Helper()
	row, _ := p.Link.Get(p.Context(), account, "balance")
	got := int(row.Columns["N"].Int())
	if got != want {
		p.Errorf("the balance is %d, want %d", got, want)
	}
}

// onCommits gives the fault to every batch that has a receipt.
func (p process) onCommits(fault parttest.Fault) {
	p.Link.Break(func(_ store.Partition, ops []store.Op) parttest.Fault {
		if slices.ContainsFunc(ops, func(op store.Op) bool { return strings.HasPrefix(op.Key, layout.ReceiptPrefix) }) {
			return fault
		}
		return parttest.NoFault
	})
}

func TestDuplicateGetsTheFirstResultAndChangesNothing(t *testing.T) {
	run(t, func(p process) {
		for _, id := range []string{"first", "second"} {
			_, _, err := p.add(id)
			p.Must(err)
		}
		result, changed, err := p.add("first")
		if result != "1" || changed || err != nil {
			p.Errorf("got %q, %t and %v", result, changed, err)
		}
		p.wantBalance(2)
		if len(p.topic.Events()) != 2 {
			p.Errorf("published %v", p.topic.Events())
		}
	})
}

func TestCommitWhoseReplyIsLostKnowsItsOwnReceipt(t *testing.T) {
	run(t, func(p process) {
		p.onCommits(parttest.ReplyLost)
		result, changed, err := p.add("id")
		if result != "1" || !changed || err != nil || len(p.topic.Events()) != 1 {
			p.Errorf("got %q, %t and %v, and published %v", result, changed, err, p.topic.Events())
		}
		p.wantBalance(1)
	})
}

func TestCommitThatNeverLandsPublishesNothing(t *testing.T) {
	run(t, func(p process) {
		p.onCommits(parttest.Dropped)
		_, _, err := p.add("id")
		if !errors.Is(err, parttest.ErrDown) || len(p.topic.Events()) > 0 {
			p.Errorf("got %v, and published %v", err, p.topic.Events())
		}
		p.wantBalance(0)
	})
}

func TestTwoProcessesLoseNoUpdateOfOneRow(t *testing.T) {
	run(t, func(p process) {
		const events = 10
		var deliveries sync.WaitGroup
		for _, each := range []process{p, start(p.Deploy(handle))} {
			for i := range events {
				deliveries.Go(func() {
					_, _, err := each.add(strconv.Itoa(i))
					if err != nil {
						p.Error(err)
					}
				})
			}
		}
		deliveries.Wait()
		p.wantBalance(events)
	})
}

func TestRunThatThisProcessOvertookIsNotSent(t *testing.T) {
	run(t, func(p process) {
		sent := 0
		p.Link.Break(func(_ store.Partition, ops []store.Op) parttest.Fault {
			if slices.ContainsFunc(ops, func(op store.Op) bool { return op.Key == "balance" }) {
				sent++
			}
			return parttest.NoFault
		})
		overtake := sync.OnceFunc(func() {
			_, _, err := p.add("fast")
			p.Must(err)
		})
		p.Must(p.deliver("slow", func(ctx context.Context) error {
			_, _, err := commit.Commit(ctx, account, "add", func(tx *commit.Tx) ([]byte, error) {
				result, err := addOne(tx)
				overtake()
				return result, err
			})
			return err
		}))
		p.wantBalance(2)
		if sent != 2 {
			p.Errorf("two commits sent %d batches", sent)
		}
	})
}

func TestRefusalThatWasActedOnIsGivenToEveryLaterDelivery(t *testing.T) {
	run(t, func(p process) {
		errClosed := errors.New("the account is closed")
		closed := true
		var refusal error
		handler := func(ctx context.Context) error {
			_, _, refusal = commit.Commit(ctx, account, "add", func(tx *commit.Tx) ([]byte, error) {
				result, err := addOne(tx)
				if closed {
					return nil, errClosed
				}
				return result, err
			})
			return nil
		}
		p.Must(p.deliver("id", handler))
		closed = false
		p.Must(p.deliver("id", handler))
		if !errors.Is(refusal, errClosed) {
			p.Errorf("the second delivery got %v", refusal)
		}
		p.wantBalance(0)
	})
}

func TestSecondCommitOfOneNameIsNotTakenForADuplicate(t *testing.T) {
	run(t, func(p process) {
		err := p.deliver("id", func(ctx context.Context) error {
			_, _, first := commit.Commit(ctx, account, "add", addOne)
			_, _, second := commit.Commit(ctx, account, "add", addOne)
			return errors.Join(first, second)
		})
		if work.CodeOf(err) != work.CodeStepReused {
			p.Errorf("got %v", err)
		}
		p.wantBalance(1)
	})
}
