package datatest_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/erase"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/backup"
	"github.com/onceward/onceward/internal/tools/ops/idlist"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// Each benchmark does its work once, at the size that -rows gives:
//
//	go test ./internal/engine/datatest -run '^$' -bench '/(SQLite|PostgreSQL)' -benchtime 1x -timeout 0 -rows 100000
//
// Azurite is too slow for that size, and says little of Azure's speed. '/Model' counts Azure's requests at any size.
// Run it alone, because its rows stay in memory, and would count against the benchmarks that follow.
var size = flag.Int("rows", 10_000, "how many rows or events each benchmark works on")

// onEachStore gives the benchmark an empty store of each kind.
func onEachStore(b *testing.B, bench func(b *testing.B, rows store.Store)) {
	for _, kind := range []string{"SQLite", "PostgreSQL", "Azurite", "Model"} {
		b.Run(kind, func(b *testing.B) {
			if b.N > 1 {
				b.Fatal("pass -benchtime 1x")
			}
			if kind == "Model" {
				bench(b, &model{Store: memory.New()})
			} else {
				bench(b, openStore(b, kind))
			}
		})
	}
}

// timed reports how fast work on a store is, and the most live memory that a collection
// found during it. For the model, whose rows are in that memory, it reports the requests.
func timed(b *testing.B, rows store.Store, work func()) {
	counted, isModel := rows.(*model)
	if isModel {
		counted.requests.Store(0)
		b.ResetTimer()
		work()
		b.StopTimer()
		b.ReportMetric(float64(counted.requests.Load()), "requests")
		return
	}
	goruntime.GC()
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	var peak uint64
	var sampling sync.WaitGroup
	sampling.Go(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
			metrics.Read(live)
			peak = max(peak, live[0].Value.Uint64())
		}
	})
	b.ResetTimer()
	work()
	b.StopTimer()
	cancel()
	sampling.Wait()
	b.ReportMetric(float64(*size)/b.Elapsed().Seconds(), "rows/s")
	b.ReportMetric(float64(peak)/(1<<20), "live-MiB")
}

// fill writes the benchmark's number of rows, so many to a batch. It asks for each by its number.
func fill(b *testing.B, rows store.Store, perBatch int, row func(n int) (store.Partition, store.Op)) {
	writer := operatorOf(b, rows).DB.Writes
	var writes errgroup.Group
	writes.SetLimit(500 / perBatch)
	for first := 0; first < *size; first += perBatch {
		var p store.Partition
		ops := make([]store.Op, min(perBatch, *size-first))
		for i := range ops {
			p, ops[i] = row(first + i)
		}
		writes.Go(func() error { return writer.Write(b.Context(), p, ops...) })
	}
	must(b, writes.Wait())
}

func balanceRow(n int) store.Op {
	columns := store.Columns{"Cents": store.Int64(10), "other": store.Bool(true), "address": store.String(ada.Address)}
	return store.Op{Action: store.Insert, Key: fmt.Sprint("balance-", n), Columns: columns}
}

// manyAccounts fills a store with ten rows in each partition.
func manyAccounts(b *testing.B, rows store.Store) store.Store {
	fill(b, rows, 10, func(n int) (store.Partition, store.Op) {
		return layout.UserPartition("accounts", fmt.Sprint("a", n/10)), balanceRow(n)
	})
	return rows
}

func exportTo(b *testing.B, name string, rows store.Store) {
	file, err := os.Create(name)
	must(b, err)
	summary, err := backup.Export(b.Context(), operatorOf(b, rows), file, backup.ExportOptions{})
	must(b, err)
	must(b, file.Close())
	wantText(b, "rows exported", fmt.Sprint(summary.Rows), fmt.Sprint(*size))
}

func openFile(b *testing.B, name string) *os.File {
	file, err := os.Open(name)
	must(b, err)
	b.Cleanup(func() { must(b, file.Close()) })
	return file
}

// BenchmarkTable imports a table, exports it and backfills it. The import is the set-up of the others.
func BenchmarkTable(b *testing.B) {
	file := filepath.Join(b.TempDir(), "export.jsonl")
	exportTo(b, file, manyAccounts(b, openStore(b, "SQLite")))
	onEachStore(b, func(b *testing.B, rows store.Store) {
		var imported sync.Once
		load := func() {
			checked, err := backup.Check(b.Context(), openFile(b, file), func(int) {})
			must(b, err)
			must(b, checked.Import(b.Context(), operatorOf(b, rows).DB, openFile(b, file), func(int) {}))
		}
		b.Run("Import", func(b *testing.B) {
			timed(b, rows, func() { imported.Do(load) })
			wantText(b, "balances", balances(b, rows), fmt.Sprintf("map[10:%d]", *size))
		})
		b.Run("Export", func(b *testing.B) {
			imported.Do(load)
			timed(b, rows, func() { exportTo(b, filepath.Join(b.TempDir(), "export.jsonl"), rows) })
		})
		b.Run("Backfill", func(b *testing.B) {
			imported.Do(load)
			s := start(b, newBonus(anyRow), servicesOn(rows))
			timed(b, rows, func() {
				must(b, s.bonus().Start(b.Context(), 0))
				s.post(b.Context(), manifest.SweepFunction, "{}")
				await(func() bool { return s.progress().Done })
			})
			wantText(b, "balances", balances(b, rows), fmt.Sprintf("map[11:%d]", *size))
		})
	})
}

// await is site.until with no time limit.
func await(holds func() bool) {
	for tick := time.Tick(100 * time.Millisecond); !holds(); {
		<-tick
	}
}

// BenchmarkReprocess times events from when the first is queued until the app has committed the last.
// The app starts once they are queued, so the wait for its next sweep is not counted.
func BenchmarkReprocess(b *testing.B) {
	onEachStore(b, func(b *testing.B, rows store.Store) {
		var applied atomic.Int64
		app := runtime.New()
		runtime.OnEvent(app, "Deposit", deposited, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[deposit]) error {
			tail, err := onceward.Commit(ctx, accounts.Partition(e.Data.Account), "deposit", func(tx *onceward.Tx) error { return add(tx, "balance", 1) })
			if tail.Changed() {
				applied.Add(1)
			}
			return err
		})
		s := start(b, app, servicesOn(rows))
		s.stop()
		command := &operator.Operator{Engine: operatorOf(b, rows), App: s.Manifest}
		events := seq.From(func(yield func(operator.Original) bool) error {
			for n := range *size {
				yield(operator.Original{Event: []byte(cloudEvent(fmt.Sprint(n), deposited, deposit{fmt.Sprint("a", n), 1})), Published: time.Now()})
			}
			return nil
		})
		timed(b, rows, func() {
			must(b, command.Reprocess(b.Context(), operator.Reprocessing{Function: "Deposit", Label: "fix"}, events, func(operator.Reprocessed) {}))
			b.ReportMetric(b.Elapsed().Seconds(), "s-to-queue")
			start(b, app, servicesOn(rows))
			await(func() bool { return applied.Load() >= int64(*size) })
		})
	})
}

// BenchmarkErase erases a partition of that many rows and as many receipts, while
// the framework's table holds the results of as many effects of others.
func BenchmarkErase(b *testing.B) {
	onEachStore(b, func(b *testing.B, rows store.Store) {
		home := layout.UserPartition("customers", ada.ID)
		fill(b, rows, 100, func(n int) (store.Partition, store.Op) { return home, balanceRow(n) })
		fill(b, rows, 100, func(n int) (store.Partition, store.Op) {
			receipt := layout.TracedReceipt{CausePart: layout.CausePart{EventID: fmt.Sprint(n)}, Type: "joined"}
			receipt.Receipt = layout.Receipt{Run: "run", At: time.Now(), Function: "Join", Result: []byte(ada.Address)}
			return home, store.Op{Action: store.Insert, Key: layout.ReceiptPrefix + layout.Hash(fmt.Sprint(n)), Columns: layout.Encode(&receipt)}
		})
		shards := layout.Table("onceward").Shards(layout.OwnTasks)
		fill(b, rows, 100, func(n int) (store.Partition, store.Op) {
			effect := layout.Task{
				Kind: layout.Effect, State: layout.Done, Function: "Join", Type: "joined",
				CausePart:  layout.CausePart{EventID: fmt.Sprint("other ", n)},
				EffectPart: layout.EffectPart{Name: "mail"},
				ResultPart: layout.ResultPart{Result: []byte(`"sent"`)},
			}
			return shards[n/100%len(shards)], store.Op{Action: store.Insert, Key: layout.TaskPrefix + layout.Hash(fmt.Sprint(n)), Columns: effect.Columns()}
		})
		s := &site{TB: b, on: servicesOn(rows)}
		timed(b, rows, func() {
			progress, err := s.eraseWith(operatorOf(b, rows), false, ada.ID, ada.Address)
			must(b, err)
			wantText(b, "erased", fmt.Sprint(progress.Erased), fmt.Sprint(erase.Counts{Rows: *size, Receipts: *size}))
		})
	})
}

// BenchmarkCancel cancels that many jobs, ten in each partition, by a file of their ids.
func BenchmarkCancel(b *testing.B) {
	jobOf := func(n int) layout.TaskRef {
		return layout.TaskRef{Partition: layout.UserPartition("customers", fmt.Sprint("c", n/10)), ID: layout.Hash(fmt.Sprint(n))}
	}
	file, err := os.Create(filepath.Join(b.TempDir(), "ids.txt"))
	must(b, err)
	lines := bufio.NewWriter(file)
	for n := range *size {
		fmt.Fprintln(lines, jobOf(n))
	}
	must(b, errors.Join(lines.Flush(), file.Close()))
	onEachStore(b, func(b *testing.B, rows store.Store) {
		fill(b, rows, 10, func(n int) (store.Partition, store.Op) { // A cancellation never touches a job's watchdog, so these have none.
			job := layout.Task{
				Ref: jobOf(n), Kind: layout.Scheduled, State: layout.Pending, Function: "Remind", Type: "remind",
				Created: time.Now(), Due: time.Now().AddDate(1, 0, 0), Generation: fmt.Sprint("generation-", n),
			}
			job.SetPayload([]byte(`{"address":"ada@example.com"}`))
			return job.Ref.Partition, store.Op{Action: store.Insert, Key: job.Ref.Key(), Columns: job.Columns()}
		})
		command := &operator.Operator{Engine: operatorOf(b, rows)}
		tally := operator.Tally{}
		timed(b, rows, func() {
			ids := idlist.Read(openFile(b, file.Name()))
			for result, err := range command.Apply(b.Context(), operator.Filter{MoreIDs: ids}, operator.Action{Cancel: true}) {
				must(b, err)
				tally[result.Verdict]++
			}
			must(b, command.Close())
		})
		wantText(b, "the verdicts", tally.String(), fmt.Sprint(*size, " cancelled"))
	})
}
