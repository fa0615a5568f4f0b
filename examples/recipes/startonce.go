package main

import (
	"context"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// A customer who asks twice gets one trial.
const (
	Customers  onceward.Table                      = "customers"
	Trial      onceward.Workflow[string, struct{}] = "customer.trial"
	TrialEnded onceward.EventType[string]          = "customer.trial.ended"
)

func registerStartOnce(app *runtime.App) {
	runtime.OnWorkflow(app, "Trial", Trial, trial)
	runtime.OnHTTP(app, "BeginTrial", "POST /api/customers/{id}/trial", idempotency.Receipt("one commit"), func(w http.ResponseWriter, r *http.Request) {
		started, err := beginTrial(r.Context(), r.PathValue("id"))
		answer(w, r, started, err)
	})
}

func beginTrial(ctx context.Context, customer string) (bool, error) {
	started, _, err := onceward.CommitResult(ctx, Customers.Partition(customer), "begin", func(tx *onceward.Tx) (bool, error) {
		return Trial.Start(tx, "trial", customer), nil
	})
	return started, err
}

func trial(ctx context.Context, job onceward.Job[string]) (struct{}, error) {
	err := onceward.Sleep(ctx, "try it", 14*24*time.Hour)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, TrialEnded.Emit(ctx, "end", job.Data)
}
