package doctor_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/host/rehearsal"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/doctor"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
)

const (
	loans onceward.Table              = "loans"
	loan  onceward.Workflow[int, int] = "loan"

	running = 12 // loans
)

// TestMain doubles as a build of the app, in which no closure may run.
func TestMain(m *testing.M) {
	if !runtime.Describing() {
		os.Exit(m.Run())
	}
	fmt.Print("main prints this, with no end of line")
	lender(os.Getenv("CHANGE"), func() { os.Exit(3) }).Main()
}

// lender is an app whose workflow takes two steps and waits, or that app with a change.
func lender(change string, closureRan func()) *runtime.App {
	app := runtime.New()
	runtime.OnJob(app, "Remind", remind, idempotency.Leased("it does nothing"), func(context.Context, onceward.Job[int]) error { return nil })
	switch change {
	case "removed":
	case "made a job":
		runtime.OnJob(app, "Loan", onceward.JobType[int](loan), idempotency.Leased("a test"), func(context.Context, onceward.Job[int]) error {
			closureRan()
			return nil
		})
	case "payload":
		runtime.OnWorkflow(app, "Loan", onceward.Workflow[[]string, int](loan), func(context.Context, onceward.Job[[]string]) (int, error) { return 0, nil })
	default:
		runtime.OnWorkflow(app, "Loan", loan, func(ctx context.Context, job onceward.Job[int]) (int, error) {
			return 0, lend(ctx, job, change, closureRan)
		})
	}
	return app
}

func lend(ctx context.Context, job onceward.Job[int], change string, closureRan func()) error {
	pool, err := onceward.DB(ctx) // a handler may keep it for its steps
	if err != nil {
		return err
	}
	name := "pay out"
	switch {
	case change == "renamed" && job.Data%3 == 0:
		name = "transfer"
	case change == "renamed, and said so":
		name = onceward.Renamed(ctx, "pay out", "transfer")
	case change == "panics":
		panic(fmt.Sprint("loan ", job.Data))
	case change == "exits":
		fmt.Fprintln(os.Stderr, "no licence")
		os.Exit(2)
	case change == "writes":
		_, err = pool.ExecContext(ctx, "CREATE TABLE stray (n INTEGER)")
	}
	if err != nil {
		return err
	}
	_, paid := onceward.Step(ctx, name, func(context.Context, string) (int, error) {
		closureRan()
		return 1, nil
	})
	onceward.Undo(ctx, "take back", func(context.Context, string) error {
		closureRan()
		return nil
	})
	note := func(tx *onceward.Tx) error {
		closureRan()
		tx.Put("loan", struct{ Amount int }{job.Data})
		return nil
	}
	_, noted := onceward.Commit(ctx, job.Partition, "note", note)
	waited := onceward.Sleep(ctx, "term", time.Hour)
	_, closed := onceward.Commit(ctx, job.Partition, "close", note)
	return errors.Join(paid, noted, waited, closed)
}

// runLoans leaves workflows that wait in a store, of which one has never run.
func runLoans(t *testing.T, storage map[string]string, op *operator.Operator) {
	app := lender("", func() {})
	app.Configure(runtime.Config{Settings: settings.From(storage), Native: true, Stdout: io.Discard, Stderr: t.Output()})
	worker, err := app.Start(t.Context())
	testenv.Must(t, err)
	for i := range running {
		tx, err := worker.DB().BeginTx(t.Context(), nil)
		testenv.Must(t, err)
		testenv.Must(t, worker.Stage(t.Context(), tx, loans.Partition(fmt.Sprint("p", i)), func(tx *onceward.Tx) error {
			at := time.Now()
			if i == 1 {
				at = at.Add(time.Hour)
			}
			loan.Start(tx, "loan", i, onceward.At(at))
			remind.Schedule(tx, time.Now().Add(time.Hour), i)
			return nil
		}))
		testenv.Must(t, tx.Commit())
	}
	testenv.Eventually(t, "every loan to wait", func() bool {
		waiting, err := op.Engine.Census.Workflows(t.Context(), census.Query{Phases: []layout.Phase{layout.PhaseWaiting}})
		return err == nil && len(waiting) == running
	})
	testenv.Must(t, worker.Close(t.Context()))
}

// buildWith returns a build that runs in a process of its own, as the command's does.
func buildWith(t *testing.T, change string, storage map[string]string) doctor.Build {
	app, err := manifest.Of(lender(change, nil))
	testenv.Must(t, err)
	encoded, err := json.Marshal(storage)
	testenv.Must(t, err)
	return doctor.Build{App: app, Rehearse: func(ctx context.Context, ids io.Reader, verdicts io.Writer) error {
		cmd := exec.CommandContext(ctx, os.Args[0], manifest.RehearseFlag)
		cmd.Env = []string{"CHANGE=" + change, rehearsal.StorageVariable + "=" + string(encoded)}
		cmd.Stdin = ids
		cmd.Stdout = verdicts
		return cmd.Run()
	}}
}

func TestWorkflowsAreRehearsedWithNoEffect(t *testing.T) {
	storage := map[string]string{settings.Store: "sqlite:" + filepath.Join(t.TempDir(), "rows.db")}
	on, err := services.OpenStorage(settings.From(storage))
	testenv.Must(t, err)
	defer on.Close()
	op := operator.New(on, manifest.Manifest{})
	defer op.Close()
	rehearse := func(change string) (report doctor.Report, progress int) {
		report.Workflows(t.Context(), op, buildWith(t, change, storage), func(done int) { progress = done })
		return report, progress
	}
	empty, _ := rehearse("exits")
	want(t, empty.Findings, "workflows", doctor.OK, "no workflow is running")

	runLoans(t, storage, op)
	// SQLite changes this number whenever another connection commits anything.
	watcher, err := on.Store.(interface{ DB() *sql.DB }).DB().Conn(t.Context())
	testenv.Must(t, err)
	defer watcher.Close()
	dataVersion := func() (version int) {
		testenv.Must(t, watcher.QueryRowContext(t.Context(), "PRAGMA data_version").Scan(&version))
		return version
	}
	before := dataVersion()

	for change, c := range map[string]struct {
		level doctor.Level
		texts []string
	}{
		"":                     {doctor.OK, []string{"it has rehearsed 12"}},
		"renamed, and said so": {doctor.OK, []string{"it has rehearsed 12"}},
		"renamed":              {doctor.Problem, []string{"4 workflows of Loan would be held (loans/p", "/loan and 1 more)", `"pay out"`, "onceward.Renamed"}},
		"payload":              {doctor.Problem, []string{"12 workflows of Loan would be held", "the payload no longer decodes", "runtime.Upcast"}},
		"removed":              {doctor.Problem, []string{"12 workflows of Loan would have no function", `"loan"`}},
		"made a job":           {doctor.Problem, []string{"12 workflows of Loan would have no function"}},
		"panics":               {doctor.Problem, []string{"11 workflows of Loan would fail on every resume", "panic: loan"}},
		"writes":               {doctor.Problem, []string{"11 workflows of Loan could not be checked", "runs no SQL"}},
		"exits":                {doctor.Problem, []string{"the check stopped after", "exit status 2"}},
	} {
		report, progress := rehearse(change)
		want(t, report.Findings, "workflows", c.level, c.texts...)
		if len(report.Findings) != 1 || report.Failed() != (c.level == doctor.Problem) || progress != running && change != "exits" {
			t.Errorf("%q: %d were rehearsed, with %+v", change, progress, report.Findings)
		}
	}
	if dataVersion() != before {
		t.Error("the store has changed")
	}
}

func TestFindingsStayFewHoweverManyReasonsThereAre(t *testing.T) {
	storage := map[string]string{settings.Store: "sqlite:" + filepath.Join(t.TempDir(), "rows.db")}
	on, err := services.OpenStorage(settings.From(storage))
	testenv.Must(t, err)
	defer on.Close()
	build := buildWith(t, "", storage)
	op := operator.New(on, build.App)
	defer op.Close()
	runLoans(t, storage, op)

	build.Rehearse = func(_ context.Context, ids io.Reader, verdicts io.Writer) error {
		fmt.Fprintln(verdicts, strings.Repeat("a long line of the app's own ", 10_000))
		for i := range 500 {
			line, _ := json.Marshal(rehearsal.Verdict{ID: "id", Function: "Loan", Fate: rehearsal.Held, Reason: strings.Repeat("x", i), AlreadyHeld: true})
			fmt.Fprintf(verdicts, "%s%s\n", rehearsal.Mark, line)
		}
		_, err := io.Copy(io.Discard, ids)
		return err
	}
	var report doctor.Report
	report.Workflows(t.Context(), op, build, func(int) {})
	want(t, report.Findings, "workflows", doctor.Warning, "480 workflows, held already, would be held", "for other reasons")
	if len(report.Findings) != 21 || report.Failed() {
		t.Errorf("%d findings, want 21 warnings", len(report.Findings))
	}
}
