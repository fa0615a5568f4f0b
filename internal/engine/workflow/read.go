package workflow

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// A read between a workflow's steps is recorded, so that a resume sees what the first run
// saw. It is known by what it reads, and by the step that it follows. Its entry goes
// with the next write, so it costs no request. Until the handler has acted on it nothing is
// recorded, so code that fails or snoozes because of what it read will read again. A read of
// another partition does cost one write, of the note by which an erasure finds the entry.

// Source is what a read reads.
type Source struct {
	// Partition has no key if the read goes across its table.
	Partition store.Partition
	// Describe names the read. A journal finds it by that text, so the text never changes.
	Describe func() string
	// Impersonal, if set, reports whether what has been read is none of the partition's data.
	Impersonal func() bool
}

// answers are the errors that are a read's outcome, and no failure.
var answers = []error{store.ErrNotFound, ErrRunning, ErrFailed, ErrCancelled}

// betweenSteps returns the branch if ctx is a workflow's, and no step is being taken. Otherwise it returns nil.
func betweenSteps(ctx context.Context) *branch {
	b := branchOf(ctx)
	if b == nil || b.inner || b.busy.Load() {
		return nil
	}
	return b
}

// Read calls read, which fills the variable that into points to. Between a workflow's steps, it does so only once.
func Read(ctx context.Context, from Source, into any, read func() error) error {
	b := betweenSteps(ctx)
	if b == nil {
		return read()
	}
	err := b.halted()
	if err != nil {
		return err
	}
	s := b.lookUp(b.nextPlace(from.Describe()))
	b.pass.replay.meet(s.key)
	s.version = codec.VersionOf(into)
	if s.entry.Step.Kind == "" {
		s.entry = s.run.journal.newEntry(b.describe(layout.ReadStep, from.Describe()))
		if b.hasPassed() {
			b.pass.replay.oweReads(s.entry.Step.Name)
		}
		err = s.read(ctx, from, into, read)
		if err != nil {
			return b.halt(err)
		}
	}
	s.undecided = true // What the handler makes of the answer is its own business.
	return s.give(into)
}

func (s *step) read(ctx context.Context, from Source, into any, read func() error) error {
	answer := read()
	if answer != nil && !slices.ContainsFunc(answers, func(known error) bool { return errors.Is(answer, known) }) {
		return work.PartOfMore(answer)
	}
	result, err := codec.MarshalResult(into)
	if err == nil && len(result) > layout.MaxWorkflowResultBytes {
		err = fmt.Errorf("it is %d bytes, over the limit of %d (1 MB)", len(result), layout.MaxWorkflowResultBytes)
	}
	if err != nil {
		return s.branch.pass.hold(fmt.Errorf("the read of %s cannot be recorded: %w: read inside a Step, and return only what you need", s.entry.Step.Name, err))
	}
	err = s.noteRead(ctx, from)
	if err != nil {
		return work.PartOfMore(err)
	}
	s.setOutcome(result, answer)
	s.branch.addSeen(s)
	return nil
}

// noteRead stores the note of a read in another partition, ahead of the read's entry.
func (s *step) noteRead(ctx context.Context, from Source) error {
	job := s.run.inv.Job().Ref
	isOwn := layout.PartitionDigest(from.Partition) == layout.PartitionDigest(job.Partition)
	if isOwn || s.run.journal.rehearsal || from.Impersonal != nil && from.Impersonal() {
		return nil
	}
	workflows := s.run.journal.workflows
	note := layout.ReadNote{At: time.Now(), Job: job.String(), Read: s.key}
	id := layout.Hash(note.Job, note.Read)
	at := layout.RowRef{Partition: workflows.db.Table.ShardFor(layout.OwnTasks, id), Key: layout.ReadNotePrefix(from.Partition) + id}
	workflows.wakeups.NoteExpiry(ctx, at.Partition)
	return workflows.db.Writes.Write(ctx, at.Partition, store.Op{Action: store.Upsert, Key: at.Key, Columns: layout.Encode(&note)})
}

// nextPlace returns a name for what the branch is about to do between two steps, which is new each time that it asks.
func (b *branch) nextPlace(what string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reads == nil {
		b.reads = map[string]int{}
	}
	b.reads[what]++
	return layout.Hash("read", b.last, what, strconv.Itoa(b.reads[what]))
}

func (b *branch) addSeen(reads ...*step) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seen = append(b.seen, reads...)
}

func (b *branch) takeSeen() []*step {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := b.seen
	b.seen = nil
	return seen
}

// passStep notes that the branch's next reads follow a step.
func (b *branch) passStep(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = key
	b.reads = nil
}

// scanned is one row of a recorded scan.
type scanned[K any] struct {
	Key     K
	Row     string
	Version string `json:",omitzero"`
}

// Scan is Read for a scan, which decodes each row into the variable that row points to.
// Between a workflow's steps, it reads the whole range before it yields the first row.
func Scan[K any](ctx context.Context, from Source, row any, scan func() iter.Seq2[K, error]) iter.Seq2[K, error] {
	b := betweenSteps(ctx)
	if b == nil {
		return scan()
	}
	return func(yield func(K, error) bool) {
		var rows []scanned[K]
		err := Read(ctx, from, &rows, func() (err error) {
			rows, err = collect(scan(), row)
			return err
		})
		if err != nil {
			yield(*new(K), err)
			return
		}
		for _, found := range rows {
			err := codec.ReadStored(codec.Stored{JSON: []byte(found.Row), Version: found.Version}, b.scope.Invocation().Function().Upcasts, row)
			if err != nil {
				err = b.misfit(from.Describe(), err)
			}
			if !yield(found.Key, err) || err != nil {
				return
			}
		}
	}
}

// collect stops early once it has more than can be recorded.
func collect[K any](scan iter.Seq2[K, error], row any) ([]scanned[K], error) {
	var rows []scanned[K]
	size := 0
	for key, err := range scan {
		if err != nil {
			return nil, err
		}
		encoded, err := codec.MarshalResult(row)
		if err != nil {
			return nil, err
		}
		rows = append(rows, scanned[K]{Key: key, Row: string(encoded), Version: codec.VersionOf(row)})
		size += len(encoded)
		if size > layout.MaxWorkflowResultBytes {
			break
		}
	}
	return rows, nil
}
