package rowset_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

var account = store.Partition{Table: "accounts", Key: "a"}

// process is what the commits of one process share.
type process struct {
	*parttest.Process
	memory rowset.Memory
	turns  rowset.Turns
}

func withProcesses(t *testing.T, test func(p, other *process)) {
	parttest.Run(t, func(p *parttest.Process) { test(&process{Process: p}, &process{Process: p.Deploy()}) })
}

func (p *process) begin() *rowset.Set { return rowset.New(p.Context(), account, p.DB, &p.memory) }

// get returns a row's text as the set has left it, or nothing if there is no row.
func (p *process) get(s *rowset.Set, key string) string {
	p.Helper()
	row, err := s.Fetch(key)
	p.Must(err)
	columns, _ := row.View()
	return columns["text"].Text()
}

func put(s *rowset.Set, key, text string) {
	s.Stage(key).Put(codec.Row{Columns: store.Columns{"text": store.String(text)}})
}

// batchOf returns the set's batch, with a receipt of that name.
func batchOf(s *rowset.Set, name string) *rowset.Batch {
	return s.Batch([]store.Op{{Action: store.Insert, Key: layout.ReceiptPrefix + name, Columns: store.Columns{}}}, nil)
}

func (p *process) send(b *rowset.Batch) rowset.Outcome {
	outcome, _ := b.Send(p.Context(), p.DB.Commit)
	return outcome
}

// write commits one row without looking at it.
func (p *process) write(key, text string) {
	p.Helper()
	s := p.begin()
	s.ReadAfresh()
	put(s, key, text)
	p.Must(s.ReadGuessed(false))
	p.Must(p.send(batchOf(s, key+text)).Err)
}

func (p *process) wantStored(key, want string) {
	p.Helper()
	s := p.begin()
	s.ReadAfresh()
	got := p.get(s, key)
	if got != want {
		p.Errorf("%s holds %q, want %q", key, got, want)
	}
}

func TestBatchFailsIfAnythingThatItReadHasChanged(t *testing.T) {
	tests := map[string]struct {
		read    func(*process, *rowset.Set)
		changed string
	}{
		"a row":         {func(p *process, s *rowset.Set) { p.get(s, "old") }, "old"},
		"an absent row": {func(p *process, s *rowset.Set) { p.get(s, "new") }, "new"},
		"a scan": {func(p *process, s *rowset.Set) {
			_, err := s.Scan(store.Range{From: "n", To: "p"})
			p.Must(err)
		}, "new"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			withProcesses(t, func(p, other *process) {
				other.write("old", "1")
				undisturbed := p.begin()
				test.read(p, undisturbed)
				put(undisturbed, "first", "stored")
				p.Must(p.send(batchOf(undisturbed, "first")).Err)

				overtaken := p.begin()
				test.read(p, overtaken)
				put(overtaken, "second", "stored")
				other.write(test.changed, "2")
				if !p.send(batchOf(overtaken, "second")).Lost {
					p.Error("the batch was not reported as lost to another writer")
				}
				p.wantStored("second", "")
			})
		})
	}
}

func TestRememberedRowCostsNoReadAndIsForgottenOnceItIsOutOfDate(t *testing.T) {
	withProcesses(t, func(p, other *process) {
		p.write("row", "1")
		other.write("row", "2")
		before := p.Link.Requests()
		s := p.begin()
		put(s, "row", p.get(s, "row")+"+")
		if p.Link.Requests() != before {
			p.Error("a row that this process wrote was read")
		}
		if !p.send(batchOf(s, "stale")).Lost {
			p.Fatal("a batch that rests on an old row was not lost")
		}
		if p.get(p.begin(), "row") != "2" {
			p.Error("the next run has the old row again")
		}
	})
}

func TestBlindPutOfARememberedRowCostsOneRequest(t *testing.T) {
	withProcesses(t, func(p, _ *process) {
		p.write("row", "1")
		before := p.Link.Requests()
		s := p.begin()
		put(s, "row", "2")
		s.ImproveGuesses()
		p.Must(p.send(batchOf(s, "blind")).Err)
		if p.Link.Requests() != before+1 {
			p.Errorf("made %d requests", p.Link.Requests()-before)
		}
	})
}

func TestWrongGuessThatARowIsNewIsCorrectedWithoutTheClosure(t *testing.T) {
	withProcesses(t, func(p, other *process) {
		other.write("row", "1")
		s := p.begin()
		put(s, "row", "2")
		outcome := p.send(batchOf(s, "blind"))
		if outcome.Err == nil || outcome.Lost || !s.Guessed("row") {
			p.Fatalf("got %+v, want a conflict that is blamed on the guess", outcome)
		}
		corrected, err := s.CorrectGuess("row")
		p.Must(err)
		if !corrected {
			p.Fatal("the guess was not corrected")
		}
		p.Must(p.send(batchOf(s, "blind")).Err)
		p.wantStored("row", "2")
	})
}

// queue has a commit wait for the row, and calls ride with the ride that it is offered.
func (p *process) queue(commits *sync.WaitGroup, ride func(*rowset.Ride)) {
	commits.Go(func() {
		turn := p.turns.Begin(account)
		offered, err := turn.Wait(p.Context(), []string{"row"}, true)
		if offered == nil {
			p.Errorf("no ride was offered: %v", err)
			return
		}
		ride(offered)
	})
	p.Pass(0)
}

func TestCommitsThatWaitForARowShareItsBatchInTheirOrder(t *testing.T) {
	withProcesses(t, func(p, _ *process) {
		s := p.begin()
		put(s, "row", p.get(s, "row")+"a")
		batch := batchOf(s, "a")
		turn := p.turns.Begin(account)
		turn.Try(batch.Contested())

		var commits sync.WaitGroup
		add := func(text string, takes time.Duration, want error) {
			p.queue(&commits, func(ride *rowset.Ride) {
				rows := ride.Rows(p.Context())
				put(rows, "row", p.get(rows, "row")+text)
				time.Sleep(takes)
				err := ride.Join(batchOf(rows, text)).Err
				if !errors.Is(err, want) {
					p.Errorf("%s ended with %v, want %v", text, err, want)
				}
			})
		}
		add("b", 0, nil)
		p.queue(&commits, func(ride *rowset.Ride) {
			put(ride.Rows(p.Context()), "row", "declined")
			ride.Decline()
		})
		add("c", 0, nil)
		add("slow", time.Minute, rowset.ErrTooSlow)

		before := p.Link.Requests()
		turn.Recruit(batch)
		p.Must(p.send(batch).Err)
		turn.Release(0)
		commits.Wait()
		if p.Link.Requests() != before+1 {
			p.Errorf("made %d requests, want 1", p.Link.Requests()-before)
		}
		p.wantStored("row", "abc")
	})
}

func TestTurnPassesOnOnlyAfterThePauseThatIsLeftForOtherProcesses(t *testing.T) {
	withProcesses(t, func(p, _ *process) {
		first := p.turns.Begin(account)
		second := p.turns.Begin(account)
		if !first.Try([]string{"row"}) || second.Try([]string{"row"}) {
			p.Fatal("the row is not held by exactly the first")
		}
		began := time.Now()
		first.Release(time.Second)
		_, err := second.Wait(p.Context(), []string{"row"}, false)
		p.Must(err)
		if time.Since(began) != time.Second {
			p.Errorf("the second had its turn after %s", time.Since(began))
		}
	})
}

func TestCommitThatReadsOneRowAndChangesNothingWritesNothing(t *testing.T) {
	withProcesses(t, func(p, other *process) {
		other.write("row", "1")
		s := p.begin()
		p.get(s, "row")
		p.Must(p.send(s.Batch(nil, nil)).Err)
		if p.Link.Requests() != 1 {
			p.Errorf("made %d requests, want only the read", p.Link.Requests())
		}
	})
}
