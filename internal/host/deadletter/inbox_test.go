package deadletter_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/blobs"
	blobmemory "github.com/onceward/onceward/blobs/memory"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// rig is an inbox on memory stores and a fake clock. Its app's own functions do nothing.
type rig struct {
	t        *testing.T
	inbox    *deadletter.Inbox
	function *work.Function
	rows     rows
	files    files
}

type rows struct {
	store.Store
	beforeWrite func(store.Partition) error
}

func (r *rows) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	if r.beforeWrite != nil {
		if err := r.beforeWrite(p); err != nil {
			return nil, err
		}
	}
	return r.Store.Apply(ctx, p, ops)
}

type files struct {
	blobs.Store
	lists   atomic.Int32
	padding int64 // added to each size
}

func (f *files) List(ctx context.Context, container string, q blobs.Query) (blobs.Page, error) {
	f.lists.Add(1)
	return f.Store.List(ctx, container, q)
}

func (f *files) Open(ctx context.Context, container, name string) (io.ReadCloser, blobs.Info, error) {
	r, info, err := f.Store.Open(ctx, container, name)
	info.Size += f.padding
	return r, info, err
}

var call = work.Call{ID: "test", Log: zap.NewNop()}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, rows: rows{Store: memory.New()}, files: files{Store: blobmemory.New()}}
		r.inbox = &deadletter.Inbox{Blobs: &r.files}
		config := engine.Config{Store: &r.rows}
		for name, filter := range map[string]manifest.Filter{
			"Bill_Order": {Types: []string{"placed"}}, "Pack": {Types: []string{"placed", "returned"}}, manifest.DeadLettersFunction: deadletter.Filter(),
		} {
			fn := &work.Function{Function: manifest.Function{Name: name, Trigger: manifest.Event, Declaration: "Converges", Filter: filter}}
			fn.Decode = func(ev event.Event) (work.Unit, error) {
				return work.Unit{Run: func(ctx context.Context) error {
					if fn.BuiltIn {
						return r.inbox.Handle(ctx, ev)
					}
					return nil
				}}, nil
			}
			if fn.BuiltIn = name == manifest.DeadLettersFunction; fn.BuiltIn {
				r.function = fn
			}
			config.Functions, r.inbox.App.Functions = append(config.Functions, fn), append(r.inbox.App.Functions, fn.Function)
		}
		r.inbox.Engine = engine.New(config)
		test(r)
		r.must(r.inbox.Engine.Close(t.Context()))
	})
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func letter(id, eventType string) string {
	return fmt.Sprintf(`{"id":%q,"source":"/s","type":%q,"deadletterreason":"Expired"}`+"\n", id, eventType)
}

func (r *rig) put(name, text string) {
	r.must(r.files.Put(r.t.Context(), manifest.DeadLetterContainer, name, strings.NewReader(text)))
}

func (r *rig) announce(name string) error {
	filter := deadletter.Filter()
	raw, _ := event.Event{ID: name, Source: "/account", Type: filter.Types[0], Subject: filter.SubjectPrefix + name}.MarshalJSON()
	return r.inbox.Engine.Deliver(r.t.Context(), call, r.function, raw)
}

func (r *rig) sweepFor(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(manifest.LocalSweepInterval) {
		r.must(errors.Join(r.inbox.Engine.Sweeper.Sweep(r.t.Context(), call), r.inbox.Collect(r.t.Context())))
	}
}

// stored maps each event's id to its function.
func (r *rig) stored() map[string]string {
	functions := map[string]string{}
	for job, err := range inspect.Tasks(r.t.Context(), r.inbox.Engine, inspect.Query{}) {
		if r.must(err); job.Function != manifest.DeadLettersFunction {
			functions[job.EventID] = job.Function
		}
	}
	return functions
}

func (r *rig) quarantined(want int) (jobs []layout.Task) {
	r.t.Helper()
	for job, err := range inspect.Tasks(r.t.Context(), r.inbox.Engine, inspect.Query{States: []layout.State{layout.Quarantined}}) {
		r.must(err)
		jobs = append(jobs, job)
	}
	if len(jobs) != want {
		r.t.Fatalf("%d are quarantined, want %d: %v", len(jobs), want, jobs)
	}
	return jobs
}

func (r *rig) content(container, name string) string {
	file, _, err := r.files.Open(r.t.Context(), container, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	r.must(err)
	return string(text)
}

func (r *rig) wantMoved(name, to, text string) {
	r.t.Helper()
	if r.content(manifest.DeadLetterContainer, name) != "" || r.content(manifest.ArchiveContainer, to) != text {
		r.t.Errorf("%s has not moved whole to %s", name, to)
	}
}

func TestTheFunctionComesFromThePathElseTheType(t *testing.T) {
	withRig(t, func(r *rig) {
		for name, text := range map[string]string{
			"BILL-ORDER/2027/1/2/3/a.json":               letter("a", "placed"),
			"namespace/PACK/BILL-ORDER/2027/1/2/3/b":     letter("b", "placed") + letter("due", manifest.JobDueType),
			"topic/PACK/2027/12/31/23/c.json":            letter("c", "placed"),
			"by-hand/d.json":                             letter("d", "RETURNED"),
			"ONCEWARDDEADLETTERS/2027/1/2/3/notice.json": letter("own", "Microsoft.Storage.BlobCreated"),
		} {
			r.put(name, text)
			r.must(errors.Join(r.announce(name), r.announce(name)))
			r.wantMoved(name, name, text)
		}
		if got, want := r.stored(), (map[string]string{"a": "Bill_Order", "b": "Bill_Order", "c": "Pack", "d": "Pack"}); !maps.Equal(got, want) {
			r.t.Errorf("got %v, want %v", got, want)
		}
		for job, err := range inspect.Tasks(r.t.Context(), r.inbox.Engine, inspect.Query{}) {
			if r.must(err); job.Function == manifest.DeadLettersFunction {
				r.t.Errorf("the inbox's own dead letter became %+v", job)
			}
		}
	})
}

func TestAnotherAppsFileIsLeftForIt(t *testing.T) {
	for name, eventType := range map[string]string{"INVOICE/2027/1/2/3/a.json": "returned", "PACK/2027/1/2/3/a.json": "packed"} {
		withRig(t, func(r *rig) {
			r.put(name, letter("a", eventType))
			r.must(r.announce(name))
			r.sweepFor(5 * time.Minute)
			if len(r.stored()) > 0 || r.content(manifest.DeadLetterContainer, name) == "" {
				t.Errorf("%s was taken", name)
			}
			_, err := r.files.Delete(r.t.Context(), manifest.DeadLetterContainer, []blobs.Target{{Name: name}})
			r.must(err)
			r.sweepFor(15 * time.Minute)
			r.quarantined(0)
		})
	}
}

func TestAFileThatNoAppTakesIsReportedAndCanBeForced(t *testing.T) {
	withRig(t, func(r *rig) {
		name, text := "HAND-MADE/2027/1/2/3/a.json", letter("a", "returned")
		r.put(name, text)
		r.must(r.announce(name))
		r.sweepFor(20 * time.Minute)
		_, err := r.inbox.Engine.Tasks.Retry(r.t.Context(), r.quarantined(1)[0], task.RetryOptions{Force: true})
		r.must(err)
		r.sweepFor(time.Minute)
		r.wantMoved(name, name, text)
		if got := r.stored()["a"]; got != "Pack" {
			t.Errorf("the event went to %q", got)
		}
	})
}

func TestAFileWithAFaultIsSetAsideAndReported(t *testing.T) {
	withRig(t, func(r *rig) {
		text := letter("a", "returned") + letter("which", "placed") + letter("b", "returned")
		r.put("by-hand.json", text)
		r.must(r.announce("by-hand.json"))
		r.wantMoved("by-hand.json", deadletter.SetAsidePrefix+"by-hand.json", text)
		retry := func() {
			report := r.quarantined(1)[0]
			if !strings.Contains(report.Reason, "entry 2: both") || !strings.Contains(report.Reason, "set-aside/by-hand.json") || len(r.stored()) != 2 {
				r.t.Errorf("reported %q, and stored %v", report.Reason, r.stored())
			}
			_, err := r.inbox.Engine.Tasks.Retry(r.t.Context(), report, task.RetryOptions{})
			r.must(err)
		}
		retry()
		r.sweepFor(time.Minute)
		retry() // it was read again, with the same fault
		r.must(r.files.Put(r.t.Context(), manifest.ArchiveContainer, "set-aside/by-hand.json", strings.NewReader(letter("which", "returned"))))
		r.sweepFor(time.Minute)
		if r.quarantined(0); len(r.stored()) != 3 {
			r.t.Errorf("after it was corrected, stored %v", r.stored())
		}
	})
}

func TestAFileStaysUntilAllItsEventsAreStored(t *testing.T) {
	withRig(t, func(r *rig) {
		var text strings.Builder
		for i := range 50 {
			text.WriteString(letter(fmt.Sprint(i), "returned"))
		}
		r.put("f", text.String())
		r.rows.beforeWrite = func(p store.Partition) error {
			if p.Key == "job-3" {
				return errors.New("down")
			}
			return nil
		}
		if err := r.announce("f"); err == nil || r.content(manifest.DeadLetterContainer, "f") != text.String() {
			r.t.Fatalf("with an event unstored: %v", err)
		}
		synctest.Wait()
		r.rows.beforeWrite = nil
		r.must(r.announce("f"))
		if r.wantMoved("f", "f", text.String()); len(r.stored()) != 50 {
			r.t.Errorf("stored %d", len(r.stored()))
		}
	})
}

func TestALongFileIsContinued(t *testing.T) {
	withRig(t, func(r *rig) {
		const n = 1200
		var text strings.Builder
		text.WriteString("42")
		for i := range n {
			text.WriteString(letter(fmt.Sprint(i), "returned"))
		}
		r.put("f", text.String())
		r.rows.beforeWrite = func(store.Partition) error { time.Sleep(1500 * time.Millisecond); return nil }
		r.must(r.announce("f"))
		if got := len(r.stored()); got == 0 || got == n || r.content(manifest.DeadLetterContainer, "f") == "" {
			r.t.Fatalf("one invocation stored %d", got)
		}
		r.sweepFor(5 * time.Minute)
		r.wantMoved("f", "set-aside/f", text.String())
		if report := r.quarantined(1)[0]; len(r.stored()) != n || !strings.Contains(report.Reason, "entry 1") {
			r.t.Errorf("stored %d, and reported %q", len(r.stored()), report.Reason)
		}
	})
}

func TestTheListingFindsAFileWithNoNotice(t *testing.T) {
	withRig(t, func(r *rig) {
		r.sweepFor(10 * time.Minute)
		if lists := r.files.lists.Load(); lists != 5 {
			r.t.Errorf("60 idle sweeps listed %d times", lists)
		}
		r.put("f", letter("a", "returned"))
		r.sweepFor(5 * time.Minute)
		if r.wantMoved("f", "f", letter("a", "returned")); r.stored()["a"] != "Pack" {
			r.t.Errorf("stored %v", r.stored())
		}
	})
}

func TestAFileOverTheLimitStaysAndIsReportedOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.files.padding = deadletter.MaxFileBytes
		r.put("f", letter("a", "returned"))
		r.must(r.announce("f"))
		r.sweepFor(10 * time.Minute)
		if report := r.quarantined(1)[0]; !strings.Contains(report.Reason, "128 MiB") || r.content(manifest.DeadLetterContainer, "f") == "" {
			r.t.Errorf("reported %q", report.Reason)
		}
	})
}
