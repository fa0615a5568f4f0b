package datatest_test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/backup"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

const (
	accounts  onceward.Table                    = "accounts"
	deposited onceward.EventType[deposit]       = "deposited"
	approved  onceward.EventType[string]        = "approved"
	loan      onceward.Workflow[string, string] = "loan"
	approval  onceward.Signal[string]           = "approval"
)

type deposit struct {
	Account string
	Cents   int
}

type balance struct{ Cents int }

func add(tx *onceward.Tx, key string, cents int) error {
	return onceward.Update(tx, key, func(b *balance) error {
		b.Cents += cents
		return nil
	})
}

// newBank returns an app in which a deposit starts a loan, which is paid out once it is approved.
func newBank(checks *atomic.Int64) *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Deposit", deposited, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[deposit]) error {
		_, err := onceward.Commit(ctx, accounts.Partition(e.Data.Account), "deposit", func(tx *onceward.Tx) error {
			loan.Start(tx, "loan", strings.Repeat("a payload in chunks ", 5000))
			return add(tx, "balance", e.Data.Cents)
		})
		return err
	})
	runtime.OnEvent(app, "Approve", approved, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[string]) error {
		_, err := onceward.Commit(ctx, accounts.Partition(e.Data), "approve", func(tx *onceward.Tx) error {
			approval.Send(tx, accounts.Partition(e.Data), "loan", "yes")
			return nil
		})
		return err
	})
	runtime.OnWorkflow(app, "Loan", loan, func(ctx context.Context, job onceward.Job[string]) (string, error) {
		_, err := onceward.Step(ctx, "check", func(context.Context, string) (int64, error) { return checks.Add(1), nil })
		if err != nil {
			return "", err
		}
		answer, err := approval.Await(ctx, "wait", 24*time.Hour)
		if err != nil {
			return "", err
		}
		_, err = onceward.Commit(ctx, job.Partition, "pay out", func(tx *onceward.Tx) error { return add(tx, "loan", len(job.Data)) })
		return answer, err
	})
	return app
}

func (s *site) job(table, partition, id string) layout.Task {
	job, err := s.Engine.Tasks.Load(s.Context(), layout.TaskRef{Partition: layout.UserPartition(table, partition), ID: id})
	must(s, err)
	return job
}

func export(t testing.TB, e *engine.Engine) []byte {
	t.Helper()
	var file bytes.Buffer
	summary, err := backup.Export(t.Context(), e, &file, backup.ExportOptions{})
	must(t, err)
	if summary.Unsettled > 0 {
		t.Fatalf("these partitions never settled: %v", summary.UnsettledNames)
	}
	return file.Bytes()
}

func load(t testing.TB, into store.Store, file []byte) error {
	checked, err := backup.Check(t.Context(), bytes.NewReader(file), func(int) {})
	if err != nil {
		return err
	}
	return checked.Import(t.Context(), operatorOf(t, into).DB, bytes.NewReader(file), func(int) {})
}

func put(t testing.TB, rows store.Store, table, partition, key string, columns store.Columns) {
	_, err := rows.Apply(t.Context(), store.Partition{Table: table, Key: partition}, []store.Op{{Action: store.Upsert, Key: key, Columns: columns}})
	must(t, err)
}

func TestAppCarriesOnAfterMovingThroughEveryStore(t *testing.T) {
	var checks atomic.Int64
	first := start(t, newBank(&checks), servicesOn(openStore(t, "SQLite")))
	paid := cloudEvent("1", deposited, deposit{"o'neil/ü", 5})
	first.deliver("Deposit", paid)
	first.until("the loan to wait", func() bool { return first.job("accounts", "o'neil/ü", "loan").Outcome == "snoozed" })
	first.stop()
	everyKind := store.Columns{
		"text": store.String("\"\n\u2028😀"), "bytes": store.Binary([]byte{0, 255}), "yes": store.Bool(true), "small": store.Int32(-1),
		"large": store.Int64(math.MaxInt64), "whole": store.Float(2), "at": store.Time(time.Unix(1, 100)), "id": store.GUID("0f8fad5b-d9cb-469f-a165-70867728950e"),
	}
	put(t, first.on.Store, "others", "p", "kinds", everyKind)

	rows := first.on.Store
	for _, kind := range []string{"Azurite", "PostgreSQL", "SQLite"} {
		file := export(t, operatorOf(t, rows))
		rows = openStore(t, kind)
		must(t, load(t, rows, file))
	}

	last := start(t, newBank(&checks), servicesOn(rows))
	last.deliver("Deposit", paid)
	last.deliver("Approve", cloudEvent("2", approved, "o'neil/ü"))
	last.until("the loan to end", func() bool { return last.job("accounts", "o'neil/ü", "loan").State == layout.Done })
	got := fmt.Sprint(last.columns("accounts", "o'neil/ü", "balance")["Cents"].Int(), last.columns("accounts", "o'neil/ü", "loan")["Cents"].Int(), checks.Load())
	if got != "5 100000 1" {
		t.Errorf("the balance, the loan and the number of checks are %s, want 5 100000 1", got)
	}
	if !maps.Equal(last.columns("others", "p", "kinds"), everyKind) {
		t.Errorf("the columns became %v, want %v", last.columns("others", "p", "kinds"), everyKind)
	}
}

// disturbed is a store that is written to while it is scanned.
type disturbed struct {
	*memory.Store
	after func(table string, row store.Row)
}

func (d disturbed) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	return func(yield func(store.TableRow, error) bool) {
		for row, err := range d.Store.ScanTable(ctx, r) {
			if !yield(row, err) {
				return
			}
			d.after(r.Table, row.Row)
		}
	}
}

func (d disturbed) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		for row, err := range d.Store.Range(ctx, p, r) {
			if !yield(row, err) {
				return
			}
			d.after(p.Table, row)
		}
	}
}

// longAccount starts an app with an account whose balance is pages away from its receipts.
func longAccount(t *testing.T, checks *atomic.Int64) (*site, *memory.Store) {
	rows := memory.New()
	for i := range 600 {
		put(t, rows, "accounts", "a", fmt.Sprint("archive-", i), nil)
	}
	return start(t, newBank(checks), servicesOn(rows)), rows
}

func TestCommitDuringAnExportIsInItWholeAndItsJobRuns(t *testing.T) {
	for _, read := range []int{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			var checks atomic.Int64
			s, rows := longAccount(t, &checks)
			must(t, s.Engine.Controls.Pause(t.Context(), "Loan"))
			paid := cloudEvent("1", deposited, deposit{"a", 5})
			reads := 0
			file := export(t, operatorOf(t, disturbed{rows, func(_ string, row store.Row) {
				if row.Key != "archive-0" {
					return
				}
				reads++
				if reads == read {
					s.deliver("Deposit", paid)
				}
			}}))
			s.stop()

			restored := memory.New()
			must(t, load(t, restored, file))
			s = start(t, newBank(&checks), servicesOn(restored))
			must(t, s.Engine.Controls.Resume(t.Context(), "Loan"))
			s.until("the job, whose wake-up came after the export had passed", func() bool { return checks.Load() == 1 })
			s.deliver("Deposit", paid)
			cents := s.columns("accounts", "a", "balance")["Cents"].Int()
			if cents != 5 {
				t.Errorf("with a commit during read %d, the balance is %d after a redelivery, want 5", read, cents)
			}
		})
	}
}

func TestExportNamesAPartitionThatNeverHoldsStill(t *testing.T) {
	rows := memory.New()
	put(t, rows, "accounts", "busy", "n", nil)
	put(t, rows, "accounts", "calm", "m", nil)
	busy := disturbed{rows, func(string, store.Row) { put(t, rows, "accounts", "busy", "n", nil) }}
	summary, err := backup.Export(t.Context(), operatorOf(t, busy), new(bytes.Buffer), backup.ExportOptions{})
	must(t, err)
	got := fmt.Sprint(summary.Rows, summary.UnsettledNames)
	if got != "2 [accounts/busy]" {
		t.Errorf("the rows and the unsettled partitions are %s", got)
	}
}

// manyRows returns a store with more partitions than an export reads at once, and more bytes than an import writes at once.
func manyRows(t testing.TB) *memory.Store {
	rows := memory.New()
	for i := range 2500 {
		put(t, rows, "accounts", fmt.Sprint("p", i), "n", store.Columns{"n": store.String(strings.Repeat("x", 8000))})
	}
	return rows
}

func TestKilledImportAdmitsNoAppAndGoesOn(t *testing.T) {
	testenv.Bulk(t)
	file := export(t, operatorOf(t, manyRows(t)))
	other := export(t, operatorOf(t, memory.New()))
	rows := memory.New()
	if load(t, mortalAfter(rows, 2200), file) == nil {
		t.Fatal("the import outlived its process")
	}

	early := start(t, newBank(new(atomic.Int64)), servicesOn(rows))
	if early.post(t.Context(), "Deposit", cloudEvent("1", deposited, deposit{"a", 5})) == http.StatusOK {
		t.Error("an app took an event on half of its rows")
	}
	early.stop()
	wantError(t, load(t, rows, other), "another file")

	must(t, load(t, mortalAfter(rows, 1000), file)) // too few writes to begin again
	count := len(maps.Collect(everyRow(t, rows, "accounts")))
	if count != 2500 {
		t.Errorf("%d rows were imported, want 2500", count)
	}
	wantError(t, load(t, rows, file), "has rows here already")
}

// throttled is a store that writes one batch at a time, at some three hundred rows a second.
type throttled struct {
	*memory.Store
	turn chan struct{}
}

func (s throttled) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	s.turn <- struct{}{}
	time.Sleep(time.Duration(len(ops)) * 3 * time.Millisecond)
	<-s.turn
	return s.Store.Apply(ctx, p, ops)
}

func TestImportOfALargePartitionKeepsToTheStoresPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := memory.New()
		for i := range 22_000 {
			put(t, rows, "accounts", "large", fmt.Sprint(i), nil)
		}
		into := throttled{memory.New(), make(chan struct{}, 1)}
		must(t, load(t, into, export(t, operatorOf(t, rows))))
		wantText(t, "rows", fmt.Sprint(len(maps.Collect(everyRow(t, into, "accounts")))), "22000")
	})
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one that says %q", err, words)
	}
}

func TestImportRefusesAStoreThatAnAppIsSweeping(t *testing.T) {
	onFakeClock(t, newBank(new(atomic.Int64)), func(s *site) {
		file := export(s, operatorOf(s, memory.New()))
		synctest.Wait()
		wantError(s, load(s, s.on.Store, file), "stop it")
		s.stop()
		time.Sleep(3 * time.Minute)
		must(s, load(s, s.on.Store, file))
	})
}

func TestDamagedExportIsRefusedAndAResavedOneIsNot(t *testing.T) {
	rows := memory.New()
	for _, key := range []string{"a", "b", "c"} {
		put(t, rows, "accounts", key, "balance", store.Columns{"cents": store.Int32(100), "name": store.String("Zoë")})
	}
	file := string(export(t, operatorOf(t, rows)))
	lines := strings.SplitAfter(file, "\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	must(t, err)
	for _, c := range []struct{ name, file, refusal string }{
		{"CRLF and blank lines", strings.ReplaceAll(file, "\n", "\r\n\r\n"), ""},
		{"a byte order mark", "\ufeff" + strings.TrimSpace(file), ""},
		{"UTF-16", utf16, ""},
		{"empty", "", "empty"},
		{"no header", strings.Join(lines[1:], ""), "not the header"},
		{"a later format", strings.Replace(file, `Export":1`, `Export":2`, 1), "version 2"},
		{"cut at a line", strings.Join(lines[:3], ""), "cut short"},
		{"cut in a line", file[:len(lines[0])+20], "line 2 is damaged"},
		{"a row lost", strings.Replace(file, lines[2], "", 1), "has 2 rows"},
		{"a digit changed", strings.Replace(file, `"cents":100`, `"cents":900`, 1), "checksum"},
		{"two exports joined", file + file, "line 6 follows the end"},
	} {
		t.Run(c.name, func(t *testing.T) {
			into := memory.New()
			err := load(t, into, []byte(c.file))
			want := 0
			if c.refusal == "" {
				must(t, err)
				want = 3
			} else {
				wantError(t, err, c.refusal)
			}
			if len(into.Partitions()) != want {
				t.Errorf("the store has the partitions %v, want %d", into.Partitions(), want)
			}
		})
	}
}
