package wrong

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
)

const approved onceward.Signal[string] = "approved"

func nap(ctx context.Context, name string) error { return onceward.Sleep(ctx, name, time.Hour) }

func breaksTheRule(ctx context.Context, job onceward.Job[h.Order]) (string, error) {
	for range 3 {
		if _, err := approved.Await(ctx, "approval", time.Hour); err != nil { // want `every turn of the loop on line 18 takes a step of the same name`
			return "", err
		}
	}
	if err := nap(ctx, "nap "+time.Now().String()); err != nil { // want `this step's name comes from time.Now`
		return "", err
	}
	_, err := onceward.Commit(ctx, job.Partition, rand.Text(), nothing) // want `this step's name comes from rand.Text`
	return "", err
}

func forgetsAndRepeats(ctx context.Context, job onceward.Job[h.Order]) (string, error) {
	if _, err := http.Post("https://example.com", "", nil); err != nil { // want `reaches the network outside a step`
		return "", err
	}
	var id string
	if _, err := onceward.Step(ctx, "charge", func(_ context.Context, key string) (bool, error) {
		id = key // want `id is set in a step's closure`
		return true, nil
	}); err != nil {
		return "", err
	}
	_ = onceward.Sleep(ctx, "wait", time.Hour) // want `the error of onceward.Sleep is dropped. Nothing is lost`
	onceward.Undo(ctx, "release", func(ctx context.Context, _ string) error {
		_, _ = onceward.Commit(ctx, job.Partition, "release", nothing) // want `the error of onceward.Commit is dropped`
		return nil
	})
	_, err := onceward.Commit(ctx, job.Partition, "close", func(*onceward.Tx) error {
		return onceward.Sleep(ctx, "inside", time.Hour) // want `onceward.Sleep is called inside a commit's closure`
	})
	return id, err
}
