package engine_test

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store/postgres"
)

// onRealStores runs a test on each store that users run on, with the real clock.
func onRealStores(t *testing.T, test func(r *rig)) {
	open := func(t *testing.T, name, value string) *rig {
		on, err := services.Open(func(n string) string { return map[string]string{name: value}[n] })
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = on.Close() })
		r := newRig(t, on.Store)
		r.table = "own" + rand.Text() // Azurite serves every test
		return r
	}
	t.Run("SQLite", func(t *testing.T) { test(open(t, settings.Store, "sqlite:"+filepath.Join(t.TempDir(), "rows.db"))) })
	t.Run("Azurite", func(t *testing.T) { test(open(t, settings.Storage, testenv.Azurite(t))) })
	t.Run("PostgreSQL", func(t *testing.T) {
		db, err := postgres.Open(testenv.Postgres(t))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = db.Close() })
		test(newRig(t, db))
	})
}

func together(n int, work func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { work(i) })
	}
	wg.Wait()
}

func (r *rig) startMany(n int) (processes []*process) {
	for range n {
		processes = append(processes, r.start())
	}
	return processes
}

func TestOneOf64DeliveriesWinsAJob(t *testing.T) {
	rounds := testenv.Rounds(20) // each is about 130 requests, which is what takes the time on Azurite
	onRealStores(t, func(r *rig) {
		var runs atomic.Int64
		s := r.schedules(leased, func(ctx context.Context, job onceward.Job[input]) error {
			runs.Add(1)
			return incrementAndFinish(ctx, job)
		})
		s.at = time.Now()
		processes, key := r.startMany(16), rand.Text()
		for round := range rounds {
			processes[0].deliver(strconv.Itoa(round), `{"Key":"`+key+`"}`)
		}
		for round := 0; round < rounds; {
			processes[0].sweep()
			for _, due := range r.takeJobDue() {
				together(64, func(i int) { processes[i%len(processes)].runJob(due) })
				round++
				want(r, "winners so far", runs.Load(), int64(round))
			}
		}
		want(r, "count", r.count(key), rounds)
	})
}

func TestConcurrentDuplicatesApplyOnce(t *testing.T) {
	onRealStores(t, func(r *rig) {
		tails := r.commits(incrementAndPublish)
		processes, key := r.startMany(3), rand.Text()
		const events = 30
		together(3*events, func(i int) {
			for range 20 { // as Event Grid would
				if processes[i%3].send(strconv.Itoa(i/3), `{"Key":"`+key+`"}`) {
					return
				}
			}
		})
		want(r, "count", r.count(key), events)
		want(r, "tails", tails.Load(), events)
		for _, p := range processes {
			r.must(p.in.Close(r.Context()))
		}
		want(r, "events", distinctIDs(r.published("eventgrid")), events)
	})
}

func TestLargeEventsAndOddKeysSurviveRealStores(t *testing.T) {
	onRealStores(t, func(r *rig) {
		text := strings.Repeat("😀", 225_000)
		s := r.schedules(leased, func(ctx context.Context, job onceward.Job[input]) error {
			_, err := onceward.Commit(ctx, job.Partition, "run", func(tx *onceward.Tx) error {
				job.Finish(tx, "sent")
				for range 3 {
					counted.Publish(tx, output{Text: job.Data.Do})
				}
				return nil
			})
			return err
		})
		s.at = time.Now()
		p := r.start()
		p.deliver("e1", `{"Key":",!o'b/#?%2F \\\n\u2028RowKey=","Do":"`+text+`"}`)
		due := r.takeJobDue()
		for len(due) == 0 {
			p.sweep()
			due = r.takeJobDue()
		}
		p.runJob(due[0])
		r.must(p.in.Close(r.Context()))
		events := r.published("eventgrid")
		want(r, "events", len(events), 3)
		want(r, "data is intact", string(events[2].Data) == `{"N":0,"Text":"`+text+`"}`, true)
	})
}
