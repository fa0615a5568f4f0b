// Package inprocess runs an app inside a test or a benchmark, on services that the caller has made.
package inprocess

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/logs"
	"github.com/onceward/onceward/runtime"
)

// Instance is a running app, with an operator's view of it.
type Instance struct {
	*runtime.Handler
	Manifest manifest.Manifest
	Engine   *engine.Engine // a second one on the same services, which has none of the app's handlers
}

// Start opens the app, and an operator's engine on the same services.
func Start(a *runtime.App, on *services.Services, stdout, stderr io.Writer, level zapcore.Level) (*Instance, error) {
	m, err := manifest.Of(a)
	if err != nil {
		return nil, err
	}
	handler, err := Open(a, on, stdout, stderr, level)
	if err != nil {
		return nil, err
	}
	return &Instance{Handler: handler, Manifest: m, Engine: Operator(m, on, logs.NewConsole(stdout, stderr, level))}, nil
}

// Open opens the app. It reads nothing from the environment, and the services stay the caller's to close.
func Open(a *runtime.App, on *services.Services, stdout, stderr io.Writer, level zapcore.Level) (*runtime.Handler, error) {
	values := map[string]string{
		settings.Table: on.Table, settings.LogLevel: level.String(), settings.PlatformAuth: strconv.FormatBool(on.PlatformAuth),
		settings.TimeScale: strconv.FormatFloat(max(on.TimeScale, 1), 'f', -1, 64),
	}
	if on.MayFreeze {
		values["WEBSITE_SKU"] = "FlexConsumption"
	}
	a.Configure(runtime.Config{
		Store: on.Store, Blobs: on.Blobs, Broadcaster: on.Broadcaster, Backbones: on.Publishers, Native: on.Native,
		Settings: settings.From(values), Stdout: stdout, Stderr: stderr, Build: on.Build,
	})
	return a.Open()
}

// Operator returns an engine that knows an app's functions, but has none of their handlers.
func Operator(m manifest.Manifest, on *services.Services, console *logs.Console) *engine.Engine {
	config := engine.Config{
		Store: on.Store, Table: on.Table, Blobs: on.Blobs, Publishers: on.Publishers, TimeScale: on.TimeScale,
		Retention: time.Duration(m.RetentionDays) * 24 * time.Hour, Log: console.Logger(),
	}
	for _, fn := range m.Functions {
		config.Functions = append(config.Functions, &work.Function{Function: fn})
	}
	return engine.New(config)
}

// Close waits for the background work of both.
func (in *Instance) Close(ctx context.Context) error {
	return errors.Join(in.Handler.Close(ctx), in.Engine.Close(ctx))
}
