package flowtest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// latency is how long each request to the store or the topic takes.
const latency = 10 * time.Millisecond

// fleet is an app's instances on a fake clock, with the host's timer and a topic
// that delivers to each instance in turn.
type fleet struct {
	*testing.T
	app       *runtime.App
	rows      store.Store
	native    bool
	noTopic   bool
	freezes   bool // an instance does nothing while it has no invocation open
	instances []*instance
	trouble   atomic.Pointer[trouble]
	joining   sync.RWMutex // an instance may start while deliveries are choosing one

	turn, ids                      atomic.Int64
	requests, invocations, refused atomic.Int64
	rowsRead                       atomic.Int64           // by ranges
	fatalRequest                   atomic.Int64           // the instance that makes it dies just after
	lastEvent                      atomic.Pointer[string] // that was published
	stopped                        chan struct{}
	stopTimer                      func()
	calls                          sync.WaitGroup
}

func onFakeClock(t *testing.T, test func(f *fleet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{T: t, rows: memory.New(), stopped: make(chan struct{})}
		f.stopTimer = sync.OnceFunc(func() { close(f.stopped) })
		defer f.stop()
		f.newApp()
		test(f)
	})
}

func (f *fleet) newApp() {
	f.app = runtime.New()
	runtime.OnEvent(f.app, "Schedule", ordered, idempotency.Receipt("one commit"), scheduleJobs)
}

func (f *fleet) start(instances int) {
	for range instances {
		in := &instance{fleet: f}
		on := &services.Services{Store: in, Native: f.native, MayFreeze: f.freezes, Publishers: map[string]event.Publisher{}}
		if !f.native && !f.noTopic {
			on.Publishers[services.EventGrid] = in
		}
		var err error
		in.Instance, err = inprocess.Start(f.app, on, io.Discard, io.Discard, zapcore.ErrorLevel)
		f.must(err)
		f.joining.Lock()
		f.instances = append(f.instances, in)
		f.joining.Unlock()
	}
	if len(f.instances) > instances {
		return // the timer is running
	}
	sweep, _ := f.instances[0].Manifest.Find(manifest.SweepFunction)
	ticks, err := schedule.Parse(sweep.Schedule)
	f.must(err)
	f.calls.Go(func() {
		for { // like the host, it skips a tick while the last is still running
			select {
			case <-time.After(time.Until(ticks.Next(time.Now().UTC()))):
				f.next().post(sweep.Name, "{}")
			case <-f.stopped:
				return
			}
		}
	})
}

func (f *fleet) stop() {
	f.stopTimer()
	for _, in := range f.instances {
		in.dead.Store(true)
	}
	for _, in := range f.instances {
		f.must(in.Close(context.Background()))
	}
	f.calls.Wait()
	time.Sleep(time.Hour) // for handlers that were abandoned
}

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// next returns the living instance whose turn it is.
func (f *fleet) next() *instance {
	f.joining.RLock()
	defer f.joining.RUnlock()
	for i := 1; ; i++ {
		if in := f.instances[int(f.turn.Add(1))%len(f.instances)]; !in.dead.Load() && !in.shunned.Load() || i > 1000 {
			return in
		}
	}
}

// until lets time pass until done, and fails the test if that takes longer than limit.
func (f *fleet) until(what string, limit time.Duration, done func() bool) {
	f.Helper()
	for end := time.Now().Add(limit); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			f.Fatalf("%s: not within %s", what, limit)
		}
	}
}

func (f *fleet) status() sweep.Status {
	st, err := f.next().Engine.Sweeper.Status(f.Context(), 0)
	f.must(err)
	return st
}

// instance is one process, and its way to the store and the topic.
type instance struct {
	*fleet
	*inprocess.Instance
	open atomic.Int64 // invocations
	peak highWater
	dead atomic.Bool
	deaf atomic.Bool // it dies at its next publish

	shunned atomic.Bool // the host sends it nothing more
}

var errDead = errors.New("the process has died")

func (in *instance) request() error {
	for in.freezes && in.open.Load() == 0 && !in.dead.Load() {
		time.Sleep(5 * latency)
	}
	if time.Sleep(latency); in.dead.Load() {
		return errDead
	}
	return nil
}

// request is one request to the store. The key is the one that is read, or the first of a range.
type request struct {
	key string
	ops []store.Op
}

// trouble may delay a request, or fail it before it has any effect.
type trouble func(*instance, request) error

func (f *fleet) cause(t trouble) { f.trouble.Store(&t) }

func (in *instance) storeRequest(r request) error {
	if t := in.trouble.Load(); t != nil {
		err := (*t)(in, r)
		if err != nil {
			time.Sleep(latency)
			return err
		}
	}
	if in.requests.Add(1) == in.fatalRequest.Load() {
		defer in.dead.Store(true)
	}
	return in.request()
}

func (in *instance) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	if err := in.storeRequest(request{key: key}); err != nil {
		return store.Row{}, err
	}
	return in.rows.Get(ctx, p, key)
}

func (in *instance) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	if err := in.storeRequest(request{ops: ops}); err != nil {
		return nil, err
	}
	return in.rows.Apply(ctx, p, ops)
}

// Range reads a page of 1,000 rows with each request, as Azure does.
func (in *instance) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return store.Paged(p, r, 1000, func(page store.Range) ([]store.Row, error) {
		err := in.storeRequest(request{key: page.From})
		if err != nil {
			return nil, err
		}
		var rows []store.Row
		for row, err := range in.rows.Range(ctx, p, page) {
			if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
		in.rowsRead.Add(int64(len(rows)))
		return rows, nil
	})
}

func (in *instance) Publish(_ context.Context, events []event.Event) error {
	if in.deaf.Load() {
		in.dead.Store(true)
	}
	if err := in.request(); err != nil {
		return err
	}
	for _, ev := range events {
		raw, _ := ev.MarshalJSON()
		in.lastEvent.Store(new(string(raw)))
		for _, fn := range in.Manifest.Functions {
			if fn.Filter.Matches(ev.Type, ev.Subject) {
				time.AfterFunc(latency, func() { in.deliver(fn.Name, string(raw)) })
			}
		}
	}
	return nil
}

// deliver posts an event to the next instance, and a few times more if it is refused.
func (f *fleet) deliver(function, value string) {
	for range 3 {
		if f.next().post(function, value) {
			return
		}
		time.Sleep(10 * time.Second)
	}
}

func (in *instance) post(function, value string) bool {
	in.invocations.Add(1)
	in.peak.note(in.open.Add(1))
	defer in.open.Add(-1)
	reply := httptest.NewRecorder()
	in.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/"+function, strings.NewReader(`{"Data":{"event":`+value+`}}`)))
	if reply.Code != http.StatusOK {
		in.refused.Add(1)
	}
	return reply.Code == http.StatusOK
}

func (in *instance) send(function string, eventType any, data string) bool {
	return in.post(function, fmt.Sprintf(`{"specversion":"1.0","id":"%d","source":"/test","type":%q,"data":%s}`, in.ids.Add(1), eventType, data))
}

type highWater struct{ atomic.Int64 }

func (h *highWater) note(n int64) {
	for was := h.Load(); n > was && !h.CompareAndSwap(was, n); was = h.Load() {
	}
}

const ordered onceward.EventType[order] = "test.ordered"

// order asks for jobs, or with no due time for events.
type order struct {
	Type  string
	Key   string
	Count int
	Due   time.Time
}

type chore struct {
	Key  string
	Made time.Time
}

var leased = idempotency.Leased("it only waits")

func scheduleJobs(ctx context.Context, e onceward.Event[order]) error {
	_, err := onceward.Commit(ctx, onceward.Table("orders").Partition(e.ID), "schedule", func(tx *onceward.Tx) error {
		for range e.Data.Count {
			if data := (chore{e.Data.Key, time.Now()}); e.Data.Due.IsZero() {
				onceward.EventType[chore](e.Data.Type).Publish(tx, data)
			} else {
				onceward.JobType[chore](e.Data.Type).Schedule(tx, e.Data.Due, data)
			}
		}
		return nil
	})
	return err
}

// order has the instance commit what o asks for, fifty to a commit.
func (in *instance) order(o order) {
	var commits sync.WaitGroup
	for left := max(o.Count, 1); left > 0; left -= 50 {
		commits.Go(func() {
			data := fmt.Sprintf(`{"Type":%q,"Key":%q,"Count":%d,"Due":%q}`, o.Type, o.Key, min(left, 50), o.Due.Format(time.RFC3339Nano))
			if !in.send("Schedule", ordered, data) {
				in.Error("the order was refused")
			}
		})
	}
	commits.Wait()
}

// runs is what a function's handlers have done.
type runs struct {
	ended, running atomic.Int64
	peak, latest   highWater
}

func (r *runs) lateness() time.Duration { return time.Duration(r.latest.Load()) }

func (r *runs) run(due time.Time, takes time.Duration) {
	if r.latest.note(int64(time.Since(due))); time.Now().Before(due) {
		r.latest.note(int64(time.Hour)) // early is as wrong as very late
	}
	r.peak.note(r.running.Add(1))
	time.Sleep(takes)
	r.running.Add(-1)
	r.ended.Add(1)
}

// job registers a function for the job type of the same name.
func (f *fleet) job(name string, takes time.Duration, options ...runtime.Option) *runs {
	r := new(runs)
	runtime.OnJob(f.app, name, onceward.JobType[chore](name), leased, func(_ context.Context, job onceward.Job[chore]) error {
		r.run(job.Due, takes)
		return nil
	}, options...)
	return r
}

// subscriber registers a function for an event type.
func (f *fleet) subscriber(name, eventType string, takes time.Duration, options ...runtime.Option) *runs {
	r := new(runs)
	runtime.OnEvent(f.app, name, onceward.EventType[chore](eventType), idempotency.Converges("it only waits"), func(_ context.Context, e onceward.Event[chore]) error {
		r.run(e.Data.Made, takes)
		return nil
	}, options...)
	return r
}

func (f *fleet) await(r *runs, count int, limit time.Duration) {
	f.Helper()
	f.until(fmt.Sprint(count, " runs"), limit, func() bool { return r.ended.Load() >= int64(count) })
}

func atMost[T int64 | time.Duration](f *fleet, what string, got, limit T) {
	f.Helper()
	if f.Logf("%s: %v", what, got); got > limit {
		f.Errorf("%s: got %v, want at most %v", what, got, limit)
	}
}

// everywhere runs a test on each way of starting tasks that keeps them on time.
func everywhere(t *testing.T, test func(f *fleet)) {
	for _, name := range []string{"eventgrid", "native", "frozen between invocations"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onFakeClock(t, func(f *fleet) {
				f.native, f.freezes = name == "native", strings.HasPrefix(name, "frozen")
				test(f)
			})
		})
	}
}
