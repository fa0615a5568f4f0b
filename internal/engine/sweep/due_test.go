package sweep_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store/memory"
)

// receiver returns a sweeper on a table, and the watchdogs whose tasks it has run.
func receiver(table layout.Table) (*sweep.Sweeper, *[]layout.Wakeup) {
	var ran []layout.Wakeup
	return sweep.New(sweep.Config{
		DB:      db.New(memory.New(), table, pace.NewBackground()),
		RunTask: func(_ context.Context, _ work.Call, w layout.Wakeup) { ran = append(ran, w) },
	}), &ran
}

func TestJobDueEventRunsOnlyATaskOfItsOwnApp(t *testing.T) {
	own, ran := receiver("own")
	other, _ := receiver("other")
	watchdog := layout.Wakeup{
		Lane: layout.JobLane.Name, ID: "generation", TaskID: "job", Due: time.Unix(1e9, 0).UTC(),
		WatchdogPart: layout.WatchdogPart{Line: true},
	}
	unnamed := watchdog
	unnamed.TaskID = ""
	watch := own.DueEvent(watchdog)
	watch.Data = []byte(`{"lane":"` + layout.JobLane.Name + `","id":"generation","job":"job","watch":true}`)

	for _, ev := range []event.Event{other.DueEvent(watchdog), own.DueEvent(unnamed), watch, own.DueEvent(watchdog)} {
		own.Receive(t.Context(), work.NewCall(zap.NewNop()), ev)
	}
	if !slices.Equal(*ran, []layout.Wakeup{watchdog}) {
		t.Errorf("ran %+v, want only %+v", *ran, watchdog)
	}
}
