package datatest_test

import (
	"context"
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
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// Each benchmark does its work once, at the size that -rows gives:
//
//	go test ./internal/engine/datatest -run '^$' -bench '/(SQLite|PostgreSQL)' -benchtime 1x -timeout 0 -rows 100000
var size = flag.Int("rows", 10_000, "how many rows or events each benchmark works on")

func onEachStore(b *testing.B, bench func(b *testing.B, kind string)) {
	for _, kind := range []string{"SQLite", "PostgreSQL", "Azurite"} {
		b.Run(kind, func(b *testing.B) {
			if b.N > 1 {
				b.Fatal("pass -benchtime 1x")
			}
			bench(b, kind)
		})
	}
}

// timed reports how fast work is, and the most live memory that a collection found during it.
func timed(b *testing.B, work func()) {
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

// manyAccounts returns a store with ten rows in each partition.
func manyAccounts(b *testing.B, kind string) store.Store {
	rows := openStore(b, kind)
	fill(b, rows, 10, func(n int) (store.Partition, store.Op) {
		return layout.UserPartition("accounts", fmt.Sprint("a", n/10)), balanceRow(n)
	})
	return rows
}

func exportToFile(b *testing.B, rows store.Store) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "export.jsonl"))
	must(b, err)
	summary, err := backup.Export(b.Context(), operatorOf(b, rows), file, backup.ExportOptions{})
	must(b, err)
	must(b, file.Close())
	wantText(b, "rows exported", fmt.Sprint(summary.Rows), fmt.Sprint(*size))
	return file.Name()
}

func BenchmarkExport(b *testing.B) {
	onEachStore(b, func(b *testing.B, kind string) {
		rows := manyAccounts(b, kind)
		timed(b, func() { exportToFile(b, rows) })
	})
}

func BenchmarkImport(b *testing.B) {
	onEachStore(b, func(b *testing.B, kind string) {
		name := exportToFile(b, manyAccounts(b, "SQLite"))
		open := func() *os.File {
			file, err := os.Open(name)
			must(b, err)
			b.Cleanup(func() { must(b, file.Close()) })
			return file
		}
		rows := openStore(b, kind)
		timed(b, func() {
			checked, err := backup.Check(b.Context(), open(), func(int) {})
			must(b, err)
			must(b, checked.Import(b.Context(), operatorOf(b, rows).DB, open(), func(int) {}))
		})
		wantText(b, "balances", balances(b, rows), fmt.Sprintf("map[10:%d]", *size))
	})
}

// await is site.until with no time limit.
func await(holds func() bool) {
	for tick := time.Tick(100 * time.Millisecond); !holds(); {
		<-tick
	}
}

func BenchmarkBackfill(b *testing.B) {
	onEachStore(b, func(b *testing.B, kind string) {
		s := start(b, newBonus(anyRow), servicesOn(manyAccounts(b, kind)))
		timed(b, func() {
			must(b, s.bonus().Start(b.Context(), 0))
			s.post(b.Context(), manifest.SweepFunction, "{}")
			await(func() bool { return s.progress().Done })
		})
		wantText(b, "balances", balances(b, s.on.Store), fmt.Sprintf("map[11:%d]", *size))
	})
}

// BenchmarkReprocess times events from when the first is queued until the app has committed the last.
func BenchmarkReprocess(b *testing.B) {
	onEachStore(b, func(b *testing.B, kind string) {
		var applied atomic.Int64
		app := runtime.New()
		runtime.OnEvent(app, "Deposit", deposited, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[deposit]) error {
			tail, err := onceward.Commit(ctx, accounts.Partition(e.Data.Account), "deposit", func(tx *onceward.Tx) error { return add(tx, "balance", 1) })
			if tail.Changed() {
				applied.Add(1)
			}
			return err
		})
		s := start(b, app, servicesOn(openStore(b, kind)))
		events := seq.From(func(yield func(operator.Original) bool) error {
			for n := range *size {
				yield(operator.Original{Event: []byte(cloudEvent(fmt.Sprint(n), deposited, deposit{fmt.Sprint("a", n), 1})), Published: time.Now()})
			}
			return nil
		})
		timed(b, func() {
			must(b, s.operator().Reprocess(b.Context(), operator.Reprocessing{Function: "Deposit", Label: "fix"}, events, func(operator.Reprocessed) {}))
			b.ReportMetric(b.Elapsed().Seconds(), "s-to-queue")
			await(func() bool { return applied.Load() >= int64(*size) })
		})
	})
}

// BenchmarkErase erases a partition of that many rows and as many receipts, while
// the framework's table holds the results of as many effects of others.
func BenchmarkErase(b *testing.B) {
	onEachStore(b, func(b *testing.B, kind string) {
		rows := openStore(b, kind)
		home := layout.UserPartition("customers", ada.ID)
		fill(b, rows, 100, func(n int) (store.Partition, store.Op) { return home, balanceRow(n) })
		fill(b, rows, 100, func(n int) (store.Partition, store.Op) {
			receipt := layout.TracedReceipt{EventID: fmt.Sprint(n), Type: "joined"}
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
		timed(b, func() {
			progress, err := s.eraseWith(operatorOf(b, rows), false, ada.ID, ada.Address)
			must(b, err)
			wantText(b, "erased", fmt.Sprint(progress.Erased), fmt.Sprint(erase.Counts{Rows: *size, Receipts: *size}))
		})
	})
}
