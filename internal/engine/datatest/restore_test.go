package datatest_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store/memory"
)

// This follows the guide's steps for a restore that comes after a workflow's wait has run out.
func TestRestoredWorkflowTakesALostSignalThoughItsTimeIsUp(t *testing.T) {
	var checks atomic.Int64
	onFakeClock(t, newBank(&checks), func(first *site) {
		first.deliver("Deposit", cloudEvent("1", deposited, deposit{"ada", 5}))
		synctest.Wait()
		file := export(first, first.Engine)
		first.stop()
		time.Sleep(48 * time.Hour)

		rows := memory.New()
		must(first, load(first, rows, file))
		command := &operator.Operator{Engine: operatorOf(first, rows), App: first.Manifest}
		must(first, command.Pause(first.Context(), "Loan"))
		restored := start(first.TB, newBank(&checks), servicesOn(rows))
		time.Sleep(5 * time.Minute)

		_, err := command.Signal(first.Context(), "accounts/ada/loan", layout.Message{Name: string(approval), Data: []byte(`"yes"`)})
		must(first, err)
		must(first, command.Resume(first.Context(), "Loan"))
		time.Sleep(5 * time.Minute)
		if restored.columns("accounts", "ada", "loan") == nil {
			first.Errorf("the loan was not paid out: %+v", restored.job("accounts", "ada", "loan").Reason)
		}
	})
}
