package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

type Expense struct{ Approvers []string }

func remindApprover(context.Context, string) (struct{}, error) { return struct{}{}, nil }

// A loop gives each turn's steps names of their own.
func ExampleSignal_Await() {
	const Approve onceward.Workflow[Expense, bool] = "expense.approve"
	const Verdict onceward.Signal[bool] = "verdict"

	runtime.OnWorkflow(runtime.New(), "Approve", Approve, func(ctx context.Context, _ onceward.Job[Expense]) (bool, error) {
		for day := range 3 {
			_, err := onceward.Step(ctx, fmt.Sprint("remind ", day), remindApprover)
			if err != nil {
				return false, err
			}
			approved, err := Verdict.Await(ctx, fmt.Sprint("verdict ", day), 24*time.Hour)
			if !errors.Is(err, onceward.ErrTimedOut) {
				return approved, err
			}
		}
		return false, nil
	})
}

// The items of an Each take their steps, and wait, side by side.
func ExampleEach_workflow() {
	const Approve onceward.Workflow[Expense, bool] = "expense.approve"

	runtime.OnWorkflow(runtime.New(), "Approve", Approve, func(ctx context.Context, job onceward.Job[Expense]) (bool, error) {
		name := func(approver string) string { return approver }
		err := onceward.Each(ctx, job.Data.Approvers, name, func(ctx context.Context, approver string) error {
			_, err := onceward.Step(ctx, "ask", remindApprover)
			if err != nil {
				return err
			}
			_, err = onceward.Signal[bool]("signed by "+approver).Await(ctx, "signature", 72*time.Hour)
			return err
		})
		return err == nil, err
	})
}

type Subscription struct{ Month int }

func chargeMonth(context.Context, string) (string, error) { return "", nil }

// A workflow with no end starts afresh after each round, so its steps do not pile up.
func ExampleJob_Restart() {
	const Bill onceward.Workflow[Subscription, struct{}] = "subscription.bill"

	runtime.OnWorkflow(runtime.New(), "Bill", Bill, func(ctx context.Context, job onceward.Job[Subscription]) (none struct{}, _ error) {
		_, err := onceward.Step(ctx, "charge", chargeMonth)
		if err != nil {
			return none, err
		}
		err = onceward.Sleep(ctx, "month", 30*24*time.Hour)
		if err != nil {
			return none, err
		}
		return none, job.Restart(Subscription{Month: job.Data.Month + 1})
	})
}

type Invoice struct{ Cents int }

// A workflow runs a child for each customer, and reports those that failed.
func ExampleWorkflow_Call() {
	const BillAll onceward.Workflow[[]string, []string] = "billing.all"
	const Bill onceward.Workflow[string, Invoice] = "billing.customer"

	runtime.OnWorkflow(runtime.New(), "BillAll", BillAll, func(ctx context.Context, job onceward.Job[[]string]) ([]string, error) {
		id := func(customer string) string { return customer }
		bill := func(ctx context.Context, customer string) (Invoice, error) { return Bill.Call(ctx, "bill", customer) }
		var failures []string
		for _, outcome := range onceward.EachResult(ctx, job.Data, id, bill, onceward.AtMost(20)) {
			if outcome.Err != nil {
				failures = append(failures, outcome.Key+": "+outcome.Err.Error())
			}
		}
		return failures, nil
	})
}

func checkFraud(context.Context, string) (struct{}, error) { return struct{}{}, nil }

// A deployment adds one step and renames another, under workflows that are running.
func ExampleAdded() {
	const Bill onceward.Workflow[Subscription, string] = "subscription.bill"

	runtime.OnWorkflow(runtime.New(), "Bill", Bill, func(ctx context.Context, _ onceward.Job[Subscription]) (string, error) {
		if onceward.Added(ctx, "fraud check") {
			_, err := onceward.Step(ctx, "check fraud", checkFraud)
			if err != nil {
				return "", err
			}
		}
		charge, err := onceward.Step(ctx, onceward.Renamed(ctx, "charge", "charge card"), chargeMonth)
		if err != nil {
			return "", err
		}
		return charge, onceward.Sleep(ctx, "cool off", 24*time.Hour)
	})
}

// A workflow says how many of its steps are done.
func ExampleProgress() {
	const Remind onceward.Workflow[Expense, bool] = "expense.remind"
	const Reminded onceward.Progress[int] = "reminded"

	runtime.OnWorkflow(runtime.New(), "Remind", Remind, func(ctx context.Context, job onceward.Job[Expense]) (bool, error) {
		for i, approver := range job.Data.Approvers {
			_, err := onceward.Step(ctx, "remind "+approver, remindApprover)
			if err != nil {
				return false, err
			}
			Reminded.Report(ctx, i+1)
		}
		return true, nil
	})
}
