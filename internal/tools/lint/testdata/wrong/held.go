package wrong

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
	"github.com/onceward/onceward/runtime"
)

type money struct {
	Currency string
	cents    int
}

type quote struct{ Prices []money }

func registerQuote(app *runtime.App) {
	handler := func(context.Context, onceward.Job[string]) (quote, error) { return quote{}, nil }
	runtime.OnWorkflow(app, "Quote", onceward.Workflow[string, quote]("quote"), handler) // want `this workflow's result would not survive storage.*cents of wrong.money`
}

func storesWhatCannotBeRead(ctx context.Context, job onceward.Job[string]) (string, error) {
	_, err := onceward.Step(ctx, "quote", func(context.Context, string) (*quote, error) { return nil, nil }) // want `the field cents of wrong.money is not exported. Export it`
	if err != nil {
		return "", err
	}
	_, _, err = onceward.CommitResult(ctx, job.Partition, "name", func(*onceward.Tx) (fmt.Stringer, error) { return nil, nil }) // want `fmt.Stringer is an interface. Use a concrete type`
	if err != nil {
		return "", err
	}
	var paid *money
	return "", onceward.AwaitFirst(ctx, "payment", time.Hour, onceward.Signal[money]("paid").Into(&paid)) // want `cents of wrong.money is not exported`
}

func testsAStoredError(ctx context.Context) (string, error) {
	_, err := approved.Await(ctx, "approval", time.Hour)
	if err == onceward.ErrTimedOut { // want `== never matches it. Use errors.Is`
		return "late", nil
	}
	switch err { // want `a case never matches it`
	case h.ErrRefused:
		return "refused", nil
	}
	_, err = h.Bill.Call(ctx, "bill", "")
	var coded interface{ Code() string }
	if errors.As(err, &coded) { // want `asking it for an interface holds the workflow. Match its concrete type`
		return coded.Code(), nil
	}
	if _, ok := errors.AsType[net.Error](err); ok { // want `asking it for an interface`
		return "offline", nil
	}
	if _, ok := err.(*net.OpError); ok { // want `a type assertion never matches it`
		return "offline", nil
	}
	return "", err
}

func undoesTooEarly(ctx context.Context) error {
	charge, err := onceward.Step(ctx, "charge", func(_ context.Context, key string) (string, error) { return key, nil })
	onceward.Undo(ctx, "refund", func(ctx context.Context, _ string) error { return h.Mail(ctx, charge) }) // want `noted even if the step on line \d+ has failed.*Check the step's error first`
	return err
}

func usesTheOuterContext(ctx context.Context, job onceward.Job[[]string]) (string, error) {
	onceward.Undo(ctx, "release", func(context.Context, string) error {
		return unlock(ctx) // want `unlock is given the context from outside this closure.*Pass the context that the closure is given`
	})
	return "", onceward.Each(ctx, job.Data, func(s string) string { return s }, func(_ context.Context, item string) error {
		return nap(ctx, item) // want `nap is given the context from outside this closure`
	})
}
