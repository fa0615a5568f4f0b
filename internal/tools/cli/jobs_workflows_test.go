package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/runtime"
)

const (
	billing onceward.Workflow[[]string, int] = "billing"
	nudge   onceward.JobType[int]            = "nudge"
)

// bill takes a step for each customer, and then sleeps for a day. With the customer "lost" it fails past its point of no return.
// Under the key "parent" it leaves its customers to a child.
func bill(ctx context.Context, job onceward.Job[[]string]) (int, error) {
	if job.ID == "parent" {
		return billing.Call(ctx, "child", job.Data)
	}
	onceward.Undo(ctx, "refund", func(context.Context, string) error { return nil })
	err := onceward.Each(ctx, job.Data, func(customer string) string { return customer }, func(ctx context.Context, customer string) error {
		_, err := onceward.Step(ctx, "charge", func(context.Context, string) (int, error) {
			if customer == "c70" {
				return 0, onceward.Reject(errors.New("card declined\n\x1b[2Jcall the bank\ngoroutine 7 [running]:\nmain.charge"))
			}
			return 1, nil
		})
		if customer == "c70" {
			return nil
		}
		return err
	})
	lost := slices.Contains(job.Data, "lost")
	if err == nil && (lost || job.ID == "shipped") {
		err = onceward.PointOfNoReturn(ctx)
	}
	if err == nil && lost {
		err = onceward.Reject(errors.New("lost in transit"))
	}
	if err != nil {
		return 0, err
	}
	return 0, onceward.Sleep(ctx, "grace", 24*time.Hour)
}

// withSleepers makes a store for the commands to find. It has a job that is due tomorrow, and
// a workflow under each key, which sleeps or is held. No app is running on it.
func withSleepers(t *testing.T, customers map[string][]string) {
	t.Chdir(t.TempDir())
	address := "sqlite:" + filepath.Join(t.TempDir(), "rows.db")
	t.Setenv(settings.Store, address)
	on, err := services.OpenStorage(settings.From(map[string]string{settings.Store: address}))
	testenv.Must(t, err)
	on.Native = true
	app := runtime.New()
	runtime.OnWorkflow(app, "Bill", billing, bill)
	runtime.OnJob(app, "Nudge", nudge, idempotency.Leased("a test"), func(context.Context, onceward.Job[int]) error { return nil })
	runtime.OnEvent(app, "Begin", onceward.EventType[int]("begun"), idempotency.Receipt("a test"), func(ctx context.Context, _ onceward.Event[int]) error {
		_, err := onceward.Commit(ctx, onceward.Table("bills").Partition("all"), "begin", func(tx *onceward.Tx) error {
			nudge.Schedule(tx, time.Now().Add(24*time.Hour), 1)
			for key, some := range customers {
				if key == "garbled" { // Its handler cannot read this payload.
					onceward.Workflow[int, int](billing).Start(tx, key, 1)
					continue
				}
				billing.Start(tx, key, some)
			}
			return nil
		})
		return err
	})
	in, err := inprocess.Start(app, on, io.Discard, io.Discard, zapcore.InfoLevel)
	testenv.Must(t, err)
	in.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/Begin", strings.NewReader(`{"Data":{"event":{"id":"e","type":"begun","data":1}}}`)))
	testenv.Eventually(t, "the workflows to sleep or be held", func() bool {
		resting := map[layout.TaskRef]bool{}
		for job, err := range inspect.Tasks(t.Context(), in.Engine, inspect.Query{Unfinished: true}) {
			testenv.Must(t, err)
			if job.State == layout.Quarantined || job.Waiting() && time.Until(job.Due) > time.Hour && job.Ref.ID != "parent" {
				resting[job.Ref] = true
			}
		}
		return len(resting) == len(customers)+1 // A child counts in place of its parent.
	})
	// A sweep stores what the functions are.
	in.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/OncewardSweep", strings.NewReader(`{"Data":{"timer":{}}}`)))
	testenv.Must(t, errors.Join(in.Close(t.Context()), on.Close()))
}

func TestWorkflowsAreListedAsSuchAndByTheirStart(t *testing.T) {
	withSleepers(t, map[string][]string{"march": {"c1"}})
	soon := time.Now().Add(time.Hour).Format(time.RFC3339)
	for flags, want := range map[string]string{
		"--since 1h --until " + soon: "workflow",
		"--since " + soon:            "scheduled",
		"--kind workflow":            "workflow",
		"--created-since 1h":         "scheduled workflow",
		"--created-since " + soon:    "",
		"--created-until 1h":         "",
	} {
		listing := says(t, 0, "", strings.Fields("jobs list "+flags)...)
		var kinds []string
		for _, kind := range []string{"scheduled", "workflow"} {
			if strings.Contains(listing, "  "+kind+"  ") {
				kinds = append(kinds, kind)
			}
		}
		if strings.Join(kinds, " ") != want {
			t.Errorf("%s listed %q, want %q", flags, kinds, want)
		}
	}
}

func TestADryRunOfACancelSaysWhatTheRealOneDoes(t *testing.T) {
	withSleepers(t, map[string][]string{"march": {"c1"}, "april": {"c1"}, "shipped": {"c1"}})
	cancel := []string{"jobs", "cancel", "--type", "billing"}
	dry := says(t, 0, "2 cancelled, 1 refused; workflows that undo their steps: 2", append(cancel, "--dry-run")...)
	if strings.Count(dry, "first undoes") != 2 || !strings.Contains(dry, "point of no return") {
		t.Errorf("the dry run said:\n%s", dry)
	}
	says(t, 1, "2 cancelled, 1 refused; workflows that undo their steps: 2", cancel...)
	says(t, 0, "2 unchanged, 1 refused.", append(cancel, "--dry-run")...)
	says(t, 1, "2 unchanged, 1 refused.", cancel...)
}

func TestACancelPastThePointOfNoReturnSaysThatItUndoesNothing(t *testing.T) {
	withSleepers(t, map[string][]string{"march": {"lost"}, "parent": {"lost"}})
	const summary = "1 cancelled; workflows left half done, as their cancel undoes nothing: 1."
	const why = "it is past its point of no return, so it is left half done and nothing is undone"
	says(t, 0, why+"\n", "jobs", "cancel", "march", "--dry-run")
	says(t, 0, `"halfDone":true`, "jobs", "cancel", "march", "--dry-run", "--json")
	says(t, 0, "Dry run, nothing changed: "+summary, "jobs", "cancel", "march", "--dry-run")
	says(t, 0, "Done: "+summary, "jobs", "cancel", "march")
	says(t, 0, "left half done", "trace", "march")
	says(t, 0, why+"; its parent gets an error", "jobs", "cancel", "--state", "quarantined", "--dry-run")
}

func TestAForcedRetryPastThePointOfNoReturnSaysThatItUndoes(t *testing.T) {
	withSleepers(t, map[string][]string{"march": {"lost"}})
	says(t, 0, "nothing changed: 1 queued.", "jobs", "retry", "--all", "--dry-run")
	says(t, 0, "it is forced to undo its steps, though it is past its point of no return", "jobs", "retry", "--all", "--force", "--dry-run")
	says(t, 0, "Done: 1 queued; workflows that undo their steps: 1.", "jobs", "retry", "march", "--force")
}

func TestACancelOfAWorkflowThatCouldNotRunSaysThatItUndoesNothing(t *testing.T) {
	withSleepers(t, map[string][]string{"garbled": nil})
	says(t, 0, "its handler could not be called, so no Undo runs", "jobs", "cancel", "garbled", "--dry-run")
	says(t, 0, "as their cancel undoes nothing: 1.", "jobs", "cancel", "garbled")
}

func TestADryRunKeepsTheOrderOfItsTasks(t *testing.T) {
	customers := map[string][]string{}
	for i := range 12 {
		customers["month"+strconv.Itoa(i)] = nil
	}
	withSleepers(t, customers)
	cancel := []string{"jobs", "cancel", "--type", "billing", "--dry-run"}
	first := says(t, 0, "12 cancelled", cancel...)
	for range 3 {
		says(t, 0, first, cancel...)
	}
}

func TestWorkflowsOfAPausedFunctionSaySo(t *testing.T) {
	withSleepers(t, map[string][]string{"march": {"c1"}})
	says(t, 0, "is paused", "pause", "Bill")
	says(t, 0, "bills/all/march  billing  paused", "workflows", "--state", "paused")
	says(t, 0, "nothing runs until that is resumed", "jobs", "retry", "march", "--dry-run")
	says(t, 0, "1 queued", "jobs", "retry", "march") // which makes it due
	says(t, 0, "paused (pending)", "jobs", "list", "--kind", "workflow")
	says(t, 0, "paused (pending)", "jobs", "show", "march")
	says(t, 0, "workflow started: now paused", "trace", "march")
	others := says(t, 0, "pending", "jobs", "list", "--function", "Nudge") + says(t, 0, "", "workflows", "--state", "running,waiting")
	if strings.Contains(others, "paused") || strings.Contains(others, "march") {
		t.Errorf("the pause should show on Bill's workflow, and only there:\n%s", others)
	}
}

func TestATraceKeepsEachLineOfAnErrorUnderItsStep(t *testing.T) {
	withSleepers(t, map[string][]string{"march": {"c70"}})
	text := says(t, 0, "refused\n    error: card declined\n    error: ?[2Jcall the bank\n", "trace", "march")
	if strings.Contains(text, "goroutine") {
		t.Errorf("the trace shows a stack:\n%s", text)
	}
}

func TestShowFoldsAFanOut(t *testing.T) {
	var customers []string
	for i := range 100 {
		customers = append(customers, "c"+strconv.Itoa(i))
	}
	withSleepers(t, map[string][]string{"march": customers})
	brief := says(t, 0, `and 96 more of Step "charge": done`, "jobs", "show", "march")
	for _, want := range []string{"card declined", `Sleep "grace" waiting`, "Z waited (", "and 42 more lines"} {
		if !strings.Contains(brief, want) || strings.Count(brief, "\n") > 100 {
			t.Fatalf("want %q in under 100 lines:\n%s", want, brief)
		}
	}
	full := says(t, 0, fmt.Sprintf("%q\n", customers[99]), "jobs", "show", "march", "--full")
	if n := strings.Count(full, `/charge"`); n != len(customers) {
		t.Errorf("--full shows %d charges", n)
	}
}

// A cancel gives a workflow a new wake-up, which may be in a part of the listing that is still to come.
func TestABulkCancelCountsEachWorkflowOnce(t *testing.T) {
	workflows := map[string][]string{}
	for i := range 24 {
		workflows["w"+strconv.Itoa(i)] = nil
	}
	withSleepers(t, workflows)
	says(t, 0, "Done: 24 cancelled;", "jobs", "cancel", "--type", "billing", "--rate", "200")
}
