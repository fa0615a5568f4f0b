// Command strained is the app that the strain rows of bench/wide overload. It is
// a program of its own, so that it can be built just as an app for Azure is.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
	_ "github.com/onceward/onceward/store/postgres" // its store
)

// order is the data of every event and job. Each is recorded as the row "done:" and its ID.
type order struct {
	ID     string `json:"id"`
	Row    string `json:"row"`    // the partition whose counter it adds to
	WorkMS int    `json:"workMs"` // how long its closure takes
	Note   string `json:"note"`
}

const (
	tallies onceward.Table = "tallies"

	noted onceward.EventType[order] = "strain.noted"

	quick  onceward.JobType[order] = "strain.quick"
	long   onceward.JobType[order] = "strain.long"
	dawdle onceward.JobType[order] = "strain.dawdle"
)

func main() {
	app := runtime.New()
	once := idempotency.Receipt("one commit")
	harmless := idempotency.Converges("it writes nothing")
	leased := idempotency.Leased("it writes in one commit, or not at all")
	add := func(ctx context.Context, e onceward.Event[order]) error { return record(ctx, e.Data) }
	runtime.OnEvent(app, "Add", "strain.Add", once, add)
	runtime.OnEvent(app, "Live", "strain.Live", once, add)
	runtime.OnEvent(app, "Odd", "strain.Odd", once, add)
	runtime.OnEvent(app, "Stick", "strain.Stick", harmless, stick, runtime.Timeout(2*time.Second))
	runtime.OnEvent(app, "Lock", "strain.Lock", once, lock, runtime.Timeout(5*time.Second))
	runtime.OnEvent(app, "Wait", "strain.Wait", once, lock)

	runtime.OnEvent(app, "Listen", noted, once, func(ctx context.Context, e onceward.Event[order]) error {
		return record(ctx, order{ID: "event-" + e.Data.ID, Row: e.Data.Row})
	})
	runtime.OnEvent(app, "Linger", noted, harmless, func(ctx context.Context, _ onceward.Event[order]) error { return pause(ctx, time.Hour) })
	runtime.OnJob(app, "Quick", quick, leased, func(ctx context.Context, job onceward.Job[order]) error { return record(ctx, job.Data) })
	runtime.OnJob(app, "Long", long, leased, func(ctx context.Context, _ onceward.Job[order]) error { return pause(ctx, 2*time.Second) })
	runtime.OnJob(app, "Dawdle", dawdle, leased, func(ctx context.Context, _ onceward.Job[order]) error { return pause(ctx, time.Hour) })

	runtime.OnHTTP(app, "Schedule", "POST /api/schedule/{kind}/{id}/{count}", idempotency.Unsafe("never retried"), schedule)
	runtime.OnHTTP(app, "Port", "POST /api/port", harmless, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, os.Getenv("FUNCTIONS_CUSTOMHANDLER_PORT"))
	})
	app.Main()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func record(ctx context.Context, o order) error {
	_, err := onceward.Commit(ctx, tallies.Partition(o.Row), "record", func(tx *onceward.Tx) error {
		tx.Put("done:"+o.ID, struct{ MS string }{strconv.FormatInt(time.Now().UnixMilli(), 10)})
		return onceward.Update(tx, "counter", func(c *struct{ N int32 }) error {
			time.Sleep(time.Duration(o.WorkMS) * time.Millisecond)
			c.N++
			return nil
		})
	})
	return err
}

var never chan string

// stick never returns, and keeps its data in use.
func stick(_ context.Context, e onceward.Event[order]) error {
	never <- e.Data.Note
	return nil
}

// lock updates a row of the app's own table, and holds it for as long as the order says.
func lock(ctx context.Context, e onceward.Event[order]) error {
	_, err := onceward.Commit(ctx, tallies.Partition("sql-"+e.Data.ID), "lock", func(tx *onceward.Tx) error {
		db, err := tx.SQL()
		if err != nil {
			return err
		}
		_, err = db.ExecContext(ctx, `INSERT INTO own VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET n = own.n + 1`, e.Data.Row)
		if err != nil {
			return err
		}
		tx.Put("done:"+e.Data.ID, struct{ MS string }{"0"})
		if e.Data.WorkMS > 0 {
			fmt.Println("holding the row")
		}
		return pause(ctx, time.Duration(e.Data.WorkMS)*time.Millisecond)
	})
	return err
}

// schedule stores jobs that are due at once. A quick one comes with an event.
func schedule(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	kind := onceward.JobType[order]("strain." + r.PathValue("kind"))
	count, _ := strconv.Atoi(r.PathValue("count"))
	_, err := onceward.Commit(r.Context(), tallies.Partition("jobs-"+id), "schedule", func(tx *onceward.Tx) error {
		for range count {
			kind.Schedule(tx, time.Now(), order{ID: id, Row: id})
		}
		if kind == quick {
			noted.Publish(tx, order{ID: id, Row: id})
		}
		return nil
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
