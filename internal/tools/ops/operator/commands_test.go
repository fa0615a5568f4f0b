package operator_test

import (
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

func TestMain(m *testing.M) { optest.Main(m) }

var must = testenv.Must

// terminal runs command lines on one data folder.
type terminal struct {
	t    testing.TB
	data string
}

// run checks the exit code, and returns standard output and standard error.
func (c terminal) run(code int, line string, more ...string) (stdout, stderr string) {
	c.t.Helper()
	var out, errs strings.Builder
	args := append(append(strings.Fields(line), more...), "--data", c.data)
	if got := cli.Run(c.t.Context(), args, &out, &errs); got != code {
		c.t.Fatalf("onceward %s %q: exit %d, want %d\n%s%s", line, more, got, code, &out, &errs)
	}
	return out.String(), errs.String()
}

func (c terminal) says(code int, line string, words ...string) {
	c.t.Helper()
	out, errs := c.run(code, line)
	for _, want := range words {
		if !strings.Contains(out+errs, want) {
			c.t.Errorf("onceward %s: no %q in\n%s%s", line, want, out, errs)
		}
	}
}

func decoded[T any](c terminal, code int, line string) (v T) {
	c.t.Helper()
	out, _ := c.run(code, line+" --json")
	must(c.t, json.Unmarshal([]byte(out), &v))
	return v
}

func appliedOnce(t testing.TB, shop *optest.Shop, function string, orders ...string) {
	t.Helper()
	for _, order := range orders {
		if n, _ := shop.Applied(function, order); n != 1 {
			t.Fatalf("%s was applied to %s %d times", function, order, n)
		}
	}
}

func TestDeadLettersReplayThemselves(t *testing.T) {
	t.Parallel()
	shop := optest.Start(t, dev.Options{})
	orders := optest.Orders("order", 5)
	shop.Send("order.placed", orders[0]) // its first delivery succeeds, and its duplicate does not
	testenv.Eventually(t, "the first order", func() bool { return shop.Grid.Pending() == 0 })
	mend := shop.Break("ReserveStock", "fails")
	shop.Break("SendTracking", "fails")
	shop.Send("order.placed", orders...)
	shop.Send("order.shipped", "doomed")
	testenv.Eventually(t, "Event Grid to give up", func() bool { return shop.Grid.Stats().DeadLettered == 6 })
	mend()

	for _, row := range shop.Await("ReserveStock", layout.Done, len(orders)) {
		want := map[bool]work.Outcome{true: work.Duplicate, false: work.Applied}[row.EventID == orders[0]]
		if row.Outcome != want || row.Invocation == "" || row.Build == "" {
			t.Errorf("want %s, with its invocation and build: %+v", want, row)
		}
	}
	appliedOnce(t, shop, "ReserveStock", orders...)

	doomed := shop.Await("SendTracking", layout.Quarantined, 1)[0]
	quarantined := time.Now()
	testenv.Eventually(t, "sweeps past any back-off", func() bool {
		status, err := shop.Engine.Sweeper.Status(t.Context(), 0)
		must(t, err)
		return status.LastSweep.Sub(quarantined) > time.Second
	})
	d := decoded[operator.Detail](terminal{t, shop.Data}, 0, "deadletters show "+doomed.ID)
	if d.State != layout.Quarantined || len(d.History) != 2 || d.Diagnostics["deadLetterReason"] == "" || !strings.Contains(d.Reason, "connection refused") {
		t.Errorf("want it still quarantined after its 2 attempts: %+v", d)
	}
	testenv.Eventually(t, "the files to be archived", func() bool {
		page, err := shop.Services.Blobs.List(t.Context(), manifest.DeadLetterContainer, blobs.Query{})
		must(t, err)
		return len(page.Blobs) == 0
	})
}

func TestAnIncidentOnEachStore(t *testing.T) {
	t.Parallel()
	for name, options := range optest.Stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			incident(t, optest.Start(t, options(t)))
		})
	}
}

func incident(t *testing.T, shop *optest.Shop) {
	c := terminal{t, shop.Data}
	c.says(0, "status", "Nothing needs a person")
	prefix := fmt.Sprint("o", time.Now().UnixNano()) // Azurite's tables outlive the test
	orders, paid, unpaid := optest.Orders(prefix, 4), prefix+"-paid", prefix+"-unpaid"
	mendStock, mendCards := shop.Break("ReserveStock", "rejects"), shop.Break("ChargeCard", "fails")
	shop.Send("order.placed", orders...)
	shop.Send("order.confirmed", paid, unpaid)
	shop.Send("cart.abandoned", prefix)
	shop.Await("ReserveStock", layout.Quarantined, 4)
	shop.Await("ChargeCard", layout.Stranded, 2)
	mendStock()
	mendCards()

	c.says(1, "status", "2 stranded, 4 quarantined")
	c.says(1, "status", "onceward jobs list --state quarantined")
	rows := decoded[[]map[string]any](c, 0, "deadletters list --function reservestock --since 1h --reason WAREHOUSE")
	if len(rows) != 4 || rows[0]["function"] != "ReserveStock" || rows[0]["state"] != "quarantined" ||
		rows[0]["reason"] != fmt.Sprintf("order %s has no known warehouse", rows[0]["eventId"]) || rows[0]["invocation"] == nil {
		t.Errorf("listed %v", rows)
	}
	groups := decoded[[]operator.Group](c, 0, "deadletters list --group --state quarantined")
	if len(groups) != 1 || groups[0].Count != 4 || groups[0].Reason != "order # has no known warehouse" {
		t.Errorf("grouped %+v", groups)
	}
	response, err := http.Get(shop.URL + "/quarantine")
	must(t, err)
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), groups[0].Reason) {
		t.Errorf("the dashboard shows %s", page)
	}

	c.says(0, "deadletters replay --all --dry-run", "4 queued", "declared Receipt")
	c.says(0, "deadletters replay --until 2001-01-01", "nothing matched")
	c.says(1, "deadletters discard mistyped "+orders[1], `found nothing with the id "mistyped"`)
	c.says(0, "deadletters discard "+orders[0], "1 cancelled")
	c.says(0, "deadletters replay --type order.placed", "3 queued")
	shop.Await("ReserveStock", layout.Done, 3)
	c.says(0, "deadletters replay "+orders[1], "1 unchanged")
	c.says(1, "deadletters discard "+orders[1], "it is done")
	c.says(0, "deadletters list --outcome applied --function ReserveStock", orders[3], "applied (invocation ", "build ")
	appliedOnce(t, shop, "ReserveStock", orders[1:]...)
	if n, _ := shop.Applied("ReserveStock", orders[0]); n != 0 {
		t.Error("a discarded event was applied")
	}

	c.says(1, "jobs retry --state stranded", "may have happened", "--force")
	c.says(1, "jobs resolve "+paid+" --happened ch_1", "must be JSON")
	c.says(1, "jobs resolve "+paid+` --happened ""`, "nothing but zeros", "--zeros")
	c.says(0, "jobs resolve "+paid+` --happened "" --zeros --dry-run`, `Would record: ""`)
	c.says(0, "jobs resolve "+paid+` --happened "ch_1"`, "happened", `Recorded: "ch_1"`)
	c.says(0, `jobs resolve --happened "ch_1" `+paid, "happened")
	c.says(1, "jobs resolve "+paid+" --not-happened", `with the result "ch_1"`, "--correct")
	c.says(1, "jobs resolve "+unpaid+" --happened", `shape "string"`)
	c.says(0, "jobs show "+unpaid, "Key  ", `Shape       "string"`, "did not answer in time")
	c.says(0, "jobs resolve "+unpaid+" --not-happened", "did not happen")
	for order, want := range map[string]string{paid: "ch_1", unpaid: "ch_live"} {
		testenv.Eventually(t, order+" to be recorded as "+want, func() bool {
			n, note := shop.Applied("ChargeCard", order)
			return n == 1 && note == want
		})
	}

	reminder := shop.Await("SendReminder", layout.Pending, 1)[0]
	rowsAreTheAppsOwn(c, shop, paid, prefix)
	c.says(0, "jobs list --kind scheduled", reminder.ID)
	c.says(0, "jobs show "+filepath.Base(reminder.ID), "pending", `"order": "`+prefix)
	c.says(0, "jobs retry "+reminder.ID, "1 unchanged") // never early
	c.says(0, "jobs cancel "+reminder.ID, "1 cancelled")
	c.says(0, "jobs cancel "+reminder.ID, "1 unchanged")
	c.says(0, "jobs list --state cancelled", reminder.ID)
	c.says(0, "jobs show "+filepath.Base(reminder.ID), "cancelled")
	c.says(0, "status", "Nothing needs a person")
}

// rowsAreTheAppsOwn takes a partition that has a row and a receipt, and one that has only Onceward's rows.
func rowsAreTheAppsOwn(c terminal, shop *optest.Shop, paid, bare string) {
	const odd = "o'neil/50%"
	shop.Send("order.placed", bare+odd)
	testenv.Eventually(c.t, "the odd order", func() bool { n, _ := shop.Applied("ReserveStock", bare+odd); return n == 1 })
	if tables := decoded[[]string](c, 0, "rows"); !slices.Contains(tables, "tallies") || slices.Contains(tables, shop.Services.Table) {
		c.t.Errorf("the tables are %q", tables)
	}
	if keys := decoded[[]string](c, 0, "rows Tallies"); !slices.Contains(keys, paid) || !slices.Contains(keys, bare+odd) || slices.Contains(keys, bare) {
		c.t.Errorf("the partitions are %q", keys)
	}
	if rows := decoded[[]inspect.Row](c, 0, "rows tallies "+paid); len(rows) != 1 || rows[0].Key != "ChargeCard" || string(rows[0].Columns) != `{"Count":1,"Note":"ch_1"}` {
		c.t.Errorf("the rows are %s", rows)
	}
	c.says(0, "rows tallies "+bare+odd+" ReserveStock", `"Count": 1`)
	c.says(1, "rows tallies "+paid+" Missing", `"Missing" in tallies/`, "not found")
	c.says(1, "rows "+shop.Services.Table+" control", "Onceward's own table")
}

func TestPauseParksDeliveries(t *testing.T) {
	t.Parallel()
	shop := optest.Start(t, dev.Options{TimeScale: 2}) // so that only resume can end the parking in time
	c := terminal{t, shop.Data}
	c.says(1, "pause Reserve", `no function "Reserve"`, "ReserveStock")
	c.says(1, "pause OncewardSweep", "no function")
	shop.Send("order.placed", "before") // the app now remembers that nothing is paused
	testenv.Eventually(t, "the first order", func() bool { return shop.Grid.Pending() == 0 })
	c.says(0, "pause reservestock", "is paused")
	shop.Send("order.placed", "during")
	if row := shop.Await("ReserveStock", layout.Pending, 1)[0]; row.Attempts != 0 {
		t.Errorf("parked as %+v", row)
	}
	c.says(0, "status", "Paused      ReserveStock")
	c.says(0, "resume ReserveStock", "is running")
	shop.Await("ReserveStock", layout.Done, 1)
	appliedOnce(t, shop, "ReserveStock", "before", "during")
}

func TestImport(t *testing.T) {
	t.Parallel()
	shop := optest.Start(t, dev.Options{})
	c, dir := terminal{t, shop.Data}, t.TempDir()
	save := func(name, id, eventType string, age time.Duration) string {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, fmt.Appendf(nil, "\ufeff"+`{"id":%[1]q,"topic":"/shop","eventType":%[2]q,"data":{"order":%[1]q,"n":9007199254740993},`+"\r\n"+
			`"deadLetterReason":"TimeToLiveExceeded\u009b2J","publishTime":%[3]q}`, id, eventType, time.Now().Add(-age).Format(time.RFC3339)), 0o600))
		return path
	}
	save("all/fresh.json", "fresh", "order.placed", time.Hour)
	save("all/old.json", "old", "order.placed", 90*24*time.Hour)
	save("all/EXPORTLEDGER/2027/1/2/3/unsafe.json", "unsafe", "order.closed", time.Hour)
	folder, odd := filepath.Join(dir, "all"), save("odd.json", "odd", "order.mislaid", time.Hour)

	if out, _ := c.run(0, "deadletters import --dry-run", folder); !strings.Contains(out, "would store 3 new (1 to replay, 2 quarantined)") || strings.Contains(out, "\u009b") {
		t.Errorf("the dry run says %q", out)
	}
	if out, errs := c.run(1, "deadletters import", odd, filepath.Join(dir, "absent.json"), folder); !strings.Contains(out, "Stored 3 new") ||
		!strings.Contains(errs, "--function") || !strings.Contains(errs, "absent.json") {
		t.Errorf("the import says %s%s", out, errs)
	}
	if out, _ := c.run(0, "deadletters import --function ReserveStock", odd, filepath.Join(folder, "old.json")); !strings.Contains(out, "1 new") || !strings.Contains(out, "1 known") {
		t.Errorf("the second import says %s", out)
	}
	shop.Await("", layout.Quarantined, 3)
	c.says(0, "deadletters show odd", "unknown event type", "9007199254740993", `TimeToLiveExceeded\u009b`)
	c.says(0, "deadletters show odd --json", "9007199254740993")
	c.says(0, "deadletters discard odd")
	c.says(0, "deadletters list --function ReserveStok", `no function "ReserveStok"`)
	c.says(1, "deadletters replay --function ReserveStok", `no function "ReserveStok"`)
	c.says(0, "deadletters replay --function OncewardDeadLetters", "nothing matched")
	c.says(0, "deadletters list --reason TimeToLive", "too old", "Unsafe")

	c.says(0, "deadletters replay --all --dry-run --group", "refused", "--force", "--unsafe")
	c.says(1, "deadletters replay --all --force", "1 queued, 1 refused", "--unsafe")
	c.says(0, "deadletters replay --all --unsafe", "1 queued")
	shop.Await("", layout.Done, 3)
	appliedOnce(t, shop, "ReserveStock", "fresh", "old")
	appliedOnce(t, shop, "ExportLedger", "unsafe")

	// With no flags, the app's folder leads to dev's store, whatever local.settings.json says.
	must(t, os.WriteFile(filepath.Join(shop.Data, "..", "local.settings.json"), []byte(`{"Values":{"ONCEWARD_STORE":"sqlite:other.db"}}`), 0o600))
	list := exec.CommandContext(t.Context(), optest.CLI(t), "deadletters", "list", "--all")
	list.Dir = filepath.Dir(shop.Data)
	if out, err := list.CombinedOutput(); err != nil || !strings.Contains(string(out), "fresh") {
		t.Errorf("with no flags: %v\n%s", err, out)
	}
}

func TestWrongUsageChangesNothing(t *testing.T) {
	t.Parallel()
	c := terminal{t, t.TempDir()}
	for _, line := range []string{
		"deadletters replay", "deadletters discard --dry-run", "jobs cancel", "deadletters discard --all --function=",
		"deadletters list --since yesterday", "jobs list --state broken", "deadletters replay --all --rate=-1",
		"jobs resolve x", "jobs resolve x --happened --not-happened", "jobs resolve x 1 --not-happened", "deadletters import", "pause", "rows t --limit 3",
	} {
		c.run(2, line)
	}
	for _, line := range []string{"status", "jobs list", "deadletters replay --all", "deadletters import --dry-run x", "ui", "pause X"} {
		c.says(1, line, "there is no store at")
	}
	if made, err := os.ReadDir(c.data); err != nil || len(made) > 0 {
		t.Errorf("made %v: %v", made, err)
	}
}

func TestReadingCreatesNoTablesInPostgreSQL(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	status := exec.CommandContext(t.Context(), optest.CLI(t), "status")
	status.Env = append(os.Environ(), settings.Store+"="+url)
	if out, err := status.CombinedOutput(); err == nil || !strings.Contains(string(out), "no Onceward app's tables") {
		t.Errorf("%v: %s", err, out)
	}
	db, err := sql.Open("pgx", url)
	must(t, err)
	defer db.Close()
	var tables int
	must(t, db.QueryRowContext(t.Context(), `SELECT count(*) FROM pg_tables WHERE tablename LIKE 'onceward%'`).Scan(&tables))
	if tables > 0 {
		t.Errorf("it made %d tables", tables)
	}
}
