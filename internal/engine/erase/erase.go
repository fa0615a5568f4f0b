// Package erase removes a partition, with the copies of its data that the engine has made.
//
// An erasure is a list of stages, each of which works a page at a time, so it can stop
// after any page and go on later. To begin again is also safe, since what it keeps of a
// receipt is enough to find the same copies.
//
// partition.go has the stages within the partition. copies.go and files.go have those in the
// framework's table and in blobs, and journals.go those in the workflows of other partitions.
// clues.go says what belongs to the partition. job.go runs an erasure as a task, and newwork.go
// keeps such a task from deleting what came after it was asked for.
package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

const (
	pageRows = 500
	// width is how many rows of a page are dealt with at once. Their writes share requests.
	width = 64
	// mostLeft is how many of the things that could not be erased are named.
	mostLeft = 100
	// mostOwed is how many unfinished events the progress lists.
	mostOwed = 1000
)

// ErrBusy reports that an erasure must wait for something that is under way. Call Step again soon.
var ErrBusy = errors.New("the erasure is waiting")

// Config is what an Erasure works on.
type Config struct {
	DB      *db.DB
	Tasks   *task.Tasks
	Wakeups *wakeup.Wakeups
	Clock   pace.Clock  // Only a Job needs it.
	Blobs   blobs.Store // It is nil if the app has none.

	DryRun bool // A dry run only counts.
	Room   int  // It is how many links to hold in memory at once, or zero for the default.
}

// Erasure is the erasing of one partition.
type Erasure struct {
	config    Config
	partition store.Partition // It is spelt as it is stored.
	clues     clues
	request   request
	spared    map[string]bool // It has the ids of the events that the asking commit published, which are still owed.

	// rewriting is full while a file is rewritten. A mutex that is held across requests would stop a test's fake clock.
	rewriting chan struct{}

	mu       sync.Mutex // It guards progress while a page's rows are dealt with.
	progress progress
}

// Begin returns an erasure that has yet to take its first step.
func Begin(ctx context.Context, config Config, job layout.ErasureJob) (*Erasure, error) {
	err := job.Check(config.DB.Table)
	if err != nil {
		return nil, err
	}
	p, err := config.DB.LocatePartition(ctx, job.Partition)
	if err != nil {
		return nil, err
	}
	config.Room = cmp.Or(config.Room, defaultRoom)
	return &Erasure{config: config, partition: p, clues: newClues(p, job.Mentions), rewriting: make(chan struct{}, 1)}, nil
}

// Report returns what the erasure has done so far.
func (e *Erasure) Report() Report { return e.progress.Report }

// The stages, in order. Their names are stored, and shown to a person.
const (
	awaitingOutbox = ""
	awaitingBags   = "waiting for signals to leave"
	beforeJobs     = "looking for new work"
	stoppingJobs   = "stopping jobs"
	awaitingJobs   = "waiting for running jobs"
	stoppingNext   = "stopping the jobs that those scheduled"
	awaitingNext   = "waiting again for running jobs"
	outboxAgain    = "waiting for their events to leave"
	inUnreadFiles  = "searching unread dead letters"
	inEvents       = "searching stored events"
	inEffects      = "searching the results of effects"
	inArchive      = "searching archived dead letters"
	inAnswers      = "searching stored answers"
	notingRows     = "noting what the rows hold"
	beforeRows     = "looking again for new work"
	bagsAgain      = "waiting again for signals to leave"
	inReserved     = "erasing receipts and jobs"
	inRows         = "erasing the rows"
	afterRows      = "looking for work that came meanwhile"
	inReads        = "searching what workflows have read"
	inScans        = "searching what workflows have scanned"
	ended          = "ended"
)

// stage deals with one page at a time, and reports whether that was its last.
type stage struct {
	name string
	page func(*Erasure, context.Context) (last bool, err error)
}

// The partition's own rows go after the events, so that nothing which was stored to run later brings
// them back. What workflows have read goes last, when there is nothing left for them to read.
// A job that was running can still schedule, publish and signal, so the stages for those come twice.
var stages = []stage{
	{awaitingOutbox, (*Erasure).awaitOutbox},
	{awaitingBags, (*Erasure).awaitBags},
	{beforeJobs, (*Erasure).lookForNewWork},
	{stoppingJobs, (*Erasure).stopJobs},
	{awaitingJobs, (*Erasure).awaitJobs},
	{stoppingNext, (*Erasure).stopNextJobs},
	{awaitingNext, (*Erasure).awaitJobs},
	{outboxAgain, (*Erasure).awaitOutbox},
	{inUnreadFiles, (*Erasure).searchUnreadFiles},
	{inEvents, (*Erasure).searchEvents},
	{inEffects, (*Erasure).searchEffects},
	{inArchive, (*Erasure).searchArchive},
	{inAnswers, (*Erasure).searchAnswers},
	{notingRows, (*Erasure).noteRows},
	{beforeRows, (*Erasure).lookForNewWork},
	{bagsAgain, (*Erasure).awaitBags},
	{inReserved, (*Erasure).eraseReserved},
	{inRows, (*Erasure).eraseRows},
	{afterRows, (*Erasure).lookForNewWork},
	{inReads, (*Erasure).searchReads},
	{inScans, (*Erasure).searchScans},
	{name: ended},
}

// Step does one page of work, and reports whether the erasure has ended.
func (e *Erasure) Step(ctx context.Context) (done bool, err error) {
	i := slices.IndexFunc(stages, func(s stage) bool { return s.name == e.progress.Stage })
	switch {
	case i < 0:
		return false, fmt.Errorf("this build does not know the stage %q of an erasure", e.progress.Stage)
	case stages[i].name == ended:
		return true, nil
	}
	last, err := stages[i].page(e, ctx)
	switch {
	case db.IsConflict(err): // A row changed after the page was read, so it is read again.
	case errors.Is(err, errNotAsNoted):
		e.advance(notingRows)
	case err != nil:
		return false, err
	case last:
		e.advance(stages[i+1].name)
	}
	return false, nil
}

// advance moves on from a stage that has ended. The search goes round again if there
// was more to look for than fits in memory.
func (e *Erasure) advance(next string) {
	p := &e.progress
	p.At = cursor{}
	p.Stage = next
	e.clues.erased = nil
	switch {
	case next == inAnswers && p.MoreEvents != cursor{}:
		p.Stage = inEvents
		p.At = p.MoreEvents
		p.MoreEvents = cursor{}
		p.Events = nil
	case next == inAnswers:
		p.Events = nil
	case next == notingRows && p.ReceiptsTo != "":
		p.Stage = inUnreadFiles
		p.ReceiptsFrom = p.ReceiptsTo
		p.ReceiptsTo = ""
		e.clues.links = nil
	case next == notingRows:
		p.Noted = nil
	}
}

// nextPage reads the rows at the cursor, of those in the shards whose keys start with
// prefix. It moves the cursor on only if deal succeeds.
func (e *Erasure) nextPage(ctx context.Context, shards []store.Partition, prefix string, deal func(store.Partition, []store.Row) error) (last bool, err error) {
	return e.nextPageIn(ctx, shards, layout.WithPrefix(prefix, 0), deal)
}

// nextPageIn is nextPage for any range of keys.
func (e *Erasure) nextPageIn(ctx context.Context, shards []store.Partition, page store.Range, deal func(store.Partition, []store.Row) error) (last bool, err error) {
	at := e.progress.At
	page.Limit = pageRows
	if at.From != "" {
		page.From = at.From
	}
	rows, err := seq.Collect(e.config.DB.Range(ctx, shards[at.Shard], page))
	if err != nil {
		return false, err
	}
	err = deal(shards[at.Shard], rows)
	if err != nil {
		return false, err
	}
	if len(rows) == pageRows {
		e.progress.At.From = layout.KeyAfter(rows[len(rows)-1].Key)
		return false, nil
	}
	e.progress.At = cursor{Shard: at.Shard + 1}
	return at.Shard+1 == len(shards), nil
}

// eachRow returns a function for nextPage that deals with a page's rows side by side.
func eachRow(deal func(store.Partition, store.Row) error) func(store.Partition, []store.Row) error {
	return func(p store.Partition, rows []store.Row) error {
		var group errgroup.Group
		group.SetLimit(width)
		for _, row := range rows {
			group.Go(func() error { return deal(p, row) })
		}
		return group.Wait()
	}
}

// eachTask is eachRow for the rows of tasks.
func eachTask(deal func(layout.Task) error) func(store.Partition, []store.Row) error {
	return eachRow(func(p store.Partition, row store.Row) error {
		t, err := layout.TaskFrom(p, row)
		if err != nil {
			return err
		}
		return deal(t)
	})
}

// note changes the progress from one of a page's goroutines.
func (e *Erasure) note(change func(*progress)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.progress)
}

// leave records something that may hold the partition's data, and that a person must decide about.
func (e *Erasure) leave(name, why string) {
	e.note(func(p *progress) {
		if p.Left == nil {
			p.Left = map[string]string{}
		}
		if len(p.Left) < mostLeft {
			p.Left[name] = why
		}
	})
}

// owe records an unfinished event that is left. It keeps the results of its commits and
// effects, since without them its next run would end at ErrErased, with the rest undone.
func (e *Erasure) owe(origin string) {
	e.note(func(p *progress) {
		switch {
		case origin == "" || slices.Contains(p.Owed, origin):
		case len(p.Owed) < mostOwed:
			p.Owed = append(p.Owed, origin)
		default:
			p.AllOwed = true
		}
	})
}

// owes reports whether an origin may be that of an event which was left.
func (e *Erasure) owes(origin string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return origin != "" && (e.progress.AllOwed || slices.Contains(e.progress.Owed, origin))
}

// write applies a batch, unless this is a dry run.
func (e *Erasure) write(ctx context.Context, p store.Partition, ops ...store.Op) error {
	if e.config.DryRun {
		return nil
	}
	return e.config.DB.Writes.Write(ctx, p, ops...)
}

// busyUntil returns ErrBusy until a time. A dry run waits for nothing.
func (e *Erasure) busyUntil(until time.Time, what string) error {
	if e.config.DryRun || !time.Now().Before(until) {
		return nil
	}
	return fmt.Errorf("%w for %s", ErrBusy, what)
}
