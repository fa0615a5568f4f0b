package runtime_test

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

func ExampleBackoff() {
	type Export struct{ Customer string }
	const ExportDue onceward.JobType[Export] = "export"
	export := func(context.Context, onceward.Job[Export]) error { return nil }

	app := runtime.New()
	runtime.OnJob(app, "Export", ExportDue, idempotency.Leased("it overwrites one file"), export,
		runtime.Backoff(time.Second, 5*time.Second, time.Minute),
		runtime.MaxAttempts(20),
	)
}
