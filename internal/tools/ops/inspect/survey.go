package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// A survey's bounds, which make its cost independent of the size of any table.
const (
	surveyRows       = 1000 // of each shard's wake-ups, and of its attention list
	surveyedTasks    = 200  // tasks that are read to confirm what a wake-up suggests
	surveyPartitions = 400  // in which receipts are looked for
	surveyReceipts   = 200  // in each of them
)

// Survey is a sample of what the store holds that the app is not attending to.
// Its maps count by function.
type Survey struct {
	Unanswered   map[string]int // due tasks whose job-due event was sent twice or more, by the function it is for
	PublishError string         // why a job-due event could not be sent, if one could not
	LostJobs     map[string]int // unfinished tasks of functions that the app does not have
	LostReceipts map[string]int // receipts of such functions
	Partial      bool           // a bound was reached, so there may be more
}

// TakeSurvey scans no table.
func TakeSurvey(ctx context.Context, e *engine.Engine) (Survey, error) {
	s := Survey{Unanswered: map[string]int{}, LostJobs: map[string]int{}, LostReceipts: map[string]int{}}
	err := surveyTasks(ctx, e, &s)
	if err != nil {
		return s, err
	}
	return s, findLostReceipts(ctx, e, &s)
}

func lacks(e *engine.Engine, function string) bool {
	return function != "" && e.Functions.ByName[function] == nil
}

// orphaned reports whether nothing in the app can run the task.
func orphaned(e *engine.Engine, t layout.Task) bool {
	_, missing := t.HandlerIn(e.Functions)
	return missing && lacks(e, t.Function)
}

func surveyTasks(ctx context.Context, e *engine.Engine, s *Survey) error {
	var suspects []layout.Wakeup
	for _, shard := range e.DB.Table.Shards(layout.TaskLanes...) {
		listed, listErr := firstRows[layout.Listed](ctx, e, s, shard, layout.WithPrefix(layout.AttentionPrefix, 0), surveyRows)
		wakeups, err := seq.Collect(e.Wakeups.In(ctx, []store.Partition{shard}, time.Time{}, surveyRows))
		err = cmp.Or(listErr, err)
		if err != nil {
			return err
		}
		for _, entry := range listed {
			if orphaned(e, entry.Task) {
				s.LostJobs[entry.Function]++
			}
		}
		s.Partial = s.Partial || len(wakeups) == surveyRows
		suspects = append(suspects, slices.DeleteFunc(wakeups, func(w layout.Wakeup) bool { return !lacks(e, w.Function) && !resent(w) })...)
	}
	return sample(ctx, s, suspects, surveyedTasks, func(ctx context.Context, w layout.Wakeup) (func(), error) {
		task, err := e.Tasks.Load(ctx, w.Task())
		return func() {
			switch {
			case task.Generation != w.ID || !task.Watched():
			case orphaned(e, task):
				s.LostJobs[task.Function]++
			case task.IsDue() && w.Error != "":
				s.PublishError = w.Error
			case task.IsDue() && resent(w):
				s.Unanswered[e.Sweeper.RunnerOf(w)]++
			}
		}, err
	})
}

// firstRows reads up to limit records of a range, and notes in the survey if there may be more.
func firstRows[T any](ctx context.Context, e *engine.Engine, s *Survey, p store.Partition, r store.Range, limit int) ([]T, error) {
	r.Limit = limit
	records, err := seq.Collect(layout.Records[T](e.DB.Range(ctx, p, r)))
	s.Partial = s.Partial || len(records) == limit
	return records, err
}

// resent reports whether the sweep has had to start a pending task more than once.
func resent(w layout.Wakeup) bool { return w.Tries > 1 && !w.Since.IsZero() && !w.Parked }

// findLostReceipts follows expiry wake-ups to partitions that have receipts. It
// takes some from every day, since a function may have lived for only a few.
func findLostReceipts(ctx context.Context, e *engine.Engine, s *Survey) error {
	var partitions []store.Partition
	seen := map[string]bool{}
	r := layout.WithPrefix(layout.WakeupPrefix, 0)
	for more := true; more; {
		day, err := firstRows[layout.Wakeup](ctx, e, s, e.DB.Table.Shards(layout.ExpiryLane)[0], r, surveyPartitions)
		if err != nil {
			return err
		}
		for _, w := range day {
			if !seen[w.ID] {
				seen[w.ID] = true
				partitions = append(partitions, w.Target())
			}
			r.From = layout.DueKey(w.Due.Truncate(pace.Day).Add(pace.Day))
		}
		more = len(day) == surveyPartitions
	}
	return sample(ctx, s, partitions, surveyPartitions, func(ctx context.Context, p store.Partition) (func(), error) {
		r := layout.WithPrefix(layout.ReceiptPrefix, 0)
		if e.DB.Table.Holds(p) { // In the framework's table, a finished claim serves as a receipt.
			r = layout.WithPrefix(layout.TaskPrefix, 0)
		}
		r.Limit = surveyReceipts
		rows, err := seq.Collect(e.DB.Range(ctx, p, r))
		return func() {
			s.Partial = s.Partial || len(rows) == surveyReceipts
			for _, row := range rows {
				isReceipt := strings.HasPrefix(row.Key, layout.ReceiptPrefix) || layout.StateOf(row.Columns) == layout.Done
				name := row.Columns["function"].Text()
				if isReceipt && lacks(e, name) {
					s.LostReceipts[name]++
				}
			}
		}, err
	})
}

// sample picks up to most items, evenly spaced, and reads them concurrently. Each read returns a
// function that records its result, and those functions run one at a time.
func sample[T any](ctx context.Context, s *Survey, items []T, most int, read func(context.Context, T) (record func(), err error)) error {
	taken := min(len(items), most)
	s.Partial = s.Partial || taken < len(items)
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(width)
	for i := range taken {
		reads.Go(func() error {
			record, err := read(ctx, items[i*len(items)/taken])
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				record()
			}
			return err
		})
	}
	return reads.Wait()
}
