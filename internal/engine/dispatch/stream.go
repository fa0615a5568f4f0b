package dispatch

import (
	"sync"
	"time"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/work"
)

// unbrokenFor is how soon a partition's next batch must begin to count as following on. After a longer gap, another
// instance may have had that batch, and left a hold waiting for a message of it. Only a read of the holds would end that wait.
const unbrokenFor = 5 * time.Second

// Position is a message's place in a partition that numbers its messages without gaps. The zero value is none.
type Position struct {
	Partition string
	Sequence  int64
}

// stream is what a process has learnt from the batches of a function whose messages can safely run twice.
// A nil stream is that of any other function, and learns nothing.
//
// It spares a batch its read of the holds, which would be half of its round trips. Suppose that the
// function had no holds, and this process has since applied every message of a partition up to the
// batch. Any hold that another instance has made there is then for a message that is applied, or that
// this process is about to be given, in order. So nothing in it can be overtaken.
type stream struct {
	// shares means that the handler's commit is its last step.
	shares bool
	habit  convoy.Habit
	// next holds a sequel for each partition.
	next sync.Map
}

// sequel is the batch that would need no read.
type sequel struct {
	sequence int64 // Up to this number, this process has applied every message.
	until    time.Time
}

// streamOf returns nil unless the function's handlers can safely run again.
func (d *Dispatcher) streamOf(fn *work.Function) *stream {
	if !fn.Is(declaration.Receipt) || fn.Limit.IsSet() || fn.BatchSize == 1 {
		return nil
	}
	s, _ := d.streams.LoadOrStore(fn, &stream{shares: fn.Source.OneCommit})
	return s.(*stream)
}

// convoyHabit returns nil unless the function's handlers can be started early.
func (s *stream) convoyHabit() *convoy.Habit {
	if s == nil || !s.shares {
		return nil
	}
	return &s.habit
}

// continues reports whether a batch that starts at the position needs no read. It does so only once for each call of applied.
func (s *stream) continues(first Position) bool {
	if s == nil {
		return false
	}
	stored, _ := s.next.LoadAndDelete(first.Partition)
	next, known := stored.(sequel)
	return known && next.sequence == first.Sequence && time.Now().Before(next.until)
}

// applied follows a batch that met no hold of the function, and all of whose messages succeeded.
func (s *stream) applied(last Position, began time.Time) {
	if s != nil && last.Partition != "" {
		s.next.Store(last.Partition, sequel{sequence: last.Sequence + 1, until: began.Add(unbrokenFor)})
	}
}
