package sensible

import (
	"context"
	"errors"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
)

func fallsBackOnADecline(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	err := h.PayWith(ctx, "first")
	if errors.Is(err, h.ErrDeclined) {
		err = h.PayWith(ctx, "second")
	}
	return "", err
}

func stopsAtADoubt(ctx context.Context, job onceward.Job[[]string]) (string, error) {
	for _, card := range job.Data {
		err := h.PayWith(ctx, card)
		if err == nil || errors.Is(err, onceward.ErrOutOfAttempts) {
			return card, err
		}
	}
	return "", onceward.Reject(h.ErrDeclined)
}

func isDecline(err error) bool { return errors.Is(err, h.ErrDeclined) }

func asksAHelper(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	err := h.PayWith(ctx, "first")
	declined := isDecline(err)
	if err != nil && declined {
		return "", h.PayWith(ctx, "second")
	}
	return "", err
}

func chargesEveryone(ctx context.Context, job onceward.Job[[]string]) (failed []string, _ error) {
	for _, card := range job.Data {
		err := h.PayWith(ctx, card)
		if err != nil {
			failed = append(failed, card)
			continue
		}
	}
	return failed, nil
}

func looksElsewhere(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	rate := func(context.Context, string) (string, error) { return "1.1", nil }
	found, err := onceward.Step(ctx, "ask the bank", rate)
	if err != nil {
		return onceward.Step(ctx, "ask the mirror", rate)
	}
	return found, nil
}

func fallsBackFromAOnce(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	invoice, err := onceward.Once(ctx, "invoice", h.Invoice)
	if err != nil {
		return onceward.Once(ctx, "invoice again", h.Invoice)
	}
	return invoice, nil
}

func opensATicket(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	err := h.PayWith(ctx, "first")
	if err != nil {
		return onceward.Step(ctx, "ticket", h.Invoice)
	}
	return "", nil
}

func tellsOfTheFailure(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	invoice, err := onceward.Step(ctx, "invoice", h.Invoice)
	if err != nil {
		if _, err := onceward.Step(ctx, "apologise", h.Invoice); err != nil {
			return "", err
		}
		return "", err
	}
	return invoice, nil
}

func paysInTwoParts(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	err := h.PayWith(ctx, "deposit")
	if err != nil {
		return "", err
	}
	return "", h.PayWith(ctx, "rest")
}

func wrapsAndThenAsks(ctx context.Context, _ onceward.Job[h.Order]) (string, error) {
	err := h.PayWith(ctx, "first")
	if err == nil {
		return "", nil
	}
	err = errors.Join(errors.New("the first card"), err)
	if errors.Is(err, h.ErrDeclined) {
		return "", h.PayWith(ctx, "second")
	}
	return "", err
}
