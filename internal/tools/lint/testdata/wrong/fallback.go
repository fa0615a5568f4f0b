package wrong

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
)

func paysAgain(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	_, err := onceward.Step(ctx, "first card", func(ctx context.Context, key string) (string, error) { return h.ChargeCard(ctx, key, "first") })
	if err != nil {
		_, err = onceward.Step(ctx, "second card", func(ctx context.Context, key string) (string, error) { return h.ChargeCard(ctx, key, "second") }) // want `when the one on line 13 has failed`
	}
	return "", err
}

func failsOver(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	payment, err := onceward.Step(ctx, "card", func(ctx context.Context, key string) (string, error) { return h.ChargeCard(ctx, key, "first") })
	switch {
	case errors.Is(err, h.ErrDeclined):
		return "", err
	case errors.Is(err, onceward.ErrOutOfAttempts):
		return onceward.Once(ctx, "invoice", h.Invoice) // want `the provider would take both`
	}
	return payment, err
}

func triesEachCard(ctx context.Context, job onceward.Job[[]string]) (string, error) {
	var failures []error
	for _, card := range job.Data {
		err := h.PayWith(ctx, card) // want `the provider would take both`
		if err == nil {
			return card, nil
		}
		failures = append(failures, err)
	}
	return "", errors.Join(failures...)
}

func paysAgainAfterAWait(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	if err := h.PayWith(ctx, "first"); err == nil {
		return "paid", nil
	}
	card, err := approved.Await(ctx, "another card", time.Hour)
	if err != nil {
		return "", err
	}
	return "paid", h.PayWith(ctx, card) // want `the provider would take both`
}
