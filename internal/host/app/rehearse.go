package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/host/rehearsal"
)

// Rehearse answers the onceward command as package rehearsal describes. It
// reads the store that the command names, and not the one that the app is given.
func (a *App) Rehearse(ctx context.Context, ids io.Reader, verdicts io.Writer) error {
	err := a.Err()
	if err != nil {
		return err
	}
	var storage map[string]string
	err = json.Unmarshal([]byte(os.Getenv(rehearsal.StorageVariable)), &storage)
	if err != nil { // The error's text might quote a secret.
		return fmt.Errorf(`%s is not set as "onceward doctor" sets it`, rehearsal.StorageVariable)
	}
	on, err := services.OpenStorage(settings.From(storage))
	if err != nil {
		return err
	}
	config := engine.Config{Store: on.Store, Table: on.Table, Blobs: on.Blobs, Retention: a.retention}
	for _, fn := range a.functions {
		config.Functions = append(config.Functions, &fn.Function)
	}
	return errors.Join(rehearsal.Answer(ctx, config, ids, verdicts), on.Close())
}
