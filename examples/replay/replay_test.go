package replay_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

func TestMain(m *testing.M) { optest.Main(m) }

func TestTheScriptTriesOneEventBeforeTheRest(t *testing.T) {
	if _, err := exec.LookPath("jq"); err != nil {
		testenv.Missing(t, "jq: run `apt-get install jq`")
	}
	shop, path := optest.Start(t, dev.Options{}), filepath.Dir(optest.CLI(t))+string(os.PathListSeparator)+os.Getenv("PATH")
	script := func(code int, want string, args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "./replay.sh", args...)
		cmd.Env = append(os.Environ(), "PATH="+path, "GORACE=atexit_sleep_ms=0")
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), want) {
			t.Fatalf("%q: want exit %d and %q, got %s:\n%s", args, code, want, cmd.ProcessState, out)
		}
	}
	orders, mend := optest.Orders("order", 6), shop.Break("ReserveStock", "rejects")
	shop.Break("ExportLedger", "rejects")
	shop.Send("order.placed", orders...)
	shop.Send("order.closed", "unsafe")
	shop.Await("", layout.Quarantined, len(orders)+1)

	script(2, "usage")
	script(1, "there is no store", "ReserveStock", "--data", t.TempDir())
	script(1, "Still quarantined: 1", "ExportLedger", "--data", shop.Data)
	script(1, "the rest were left", "ReserveStock", "--data", shop.Data)
	tried := 0
	for _, row := range shop.Await("ReserveStock", layout.Quarantined, len(orders)) {
		job, err := shop.Engine.Tasks.Get(t.Context(), shop.Engine.DB.Table.ParseRef(row.ID))
		if testenv.Must(t, err); len(job.History) > 1 {
			tried++
		}
	}
	if tried != 1 {
		t.Errorf("it ran %d events on a broken function", tried)
	}

	mend()
	script(0, "Nothing of ReserveStock is left", "ReserveStock", "--data", shop.Data)
	for _, order := range orders {
		if n, _ := shop.Applied("ReserveStock", order); n != 1 {
			t.Errorf("%s was applied %d times", order, n)
		}
	}
}
