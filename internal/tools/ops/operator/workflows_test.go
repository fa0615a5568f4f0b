package operator_test

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
)

func TestWorkflowUnderDevIsListedAndSignalled(t *testing.T) {
	t.Parallel()
	shop := optest.Start(t, dev.Options{})
	c := terminal{t, shop.Data}
	shop.Send("book.lent", "b1", "b2")
	testenv.Eventually(t, "both workflows to wait", func() bool {
		out, _ := c.run(0, "workflows --type Loan --state waiting")
		return strings.Count(out, "book.loan") == 2
	})
	c.says(0, "jobs list", "workflow", "waiting (pending)")
	c.says(0, "workflows --type lone", `no workflow of the type or name "lone"`)

	signal := func(code int, id, data, says string) {
		t.Helper()
		out, errs := c.run(code, "signal", id, "handed in", data)
		if !strings.Contains(out+errs, says) {
			t.Errorf("signal %s %s: no %q in\n%s%s", id, data, says, out, errs)
		}
	}
	signal(1, "tallies/b9/loan", `{"Order":"b9"}`, "found nothing")
	signal(1, "loan", `{"Order":"b1"}`, "2 tasks match")
	signal(2, "tallies/b1/loan", `{Order:b1}`, "not JSON")
	signal(0, "tallies/b1/loan", `{"Order":"returned"}`, "Sent")
	shop.Await("Loan", layout.Done, 1)
	c.says(0, "jobs show tallies/b1/loan", "succeeded (done)", "returned")
	signal(1, "tallies/b1/loan", `{"Order":"again"}`, "the workflow had ended")

	for line, want := range map[string]string{
		"workflows":                            "tallies/b2/loan",
		"workflows --state succeeded":          "tallies/b1/loan",
		"workflows --all --since 1h --limit 1": "tallies/b",
	} {
		out, _ := c.run(0, line)
		if strings.Count(out, "book.loan") != 1 || !strings.Contains(out, want) {
			t.Errorf("onceward %s: want only %s in\n%s", line, want, out)
		}
	}
}
