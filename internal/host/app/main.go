package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"
	"github.com/go-json-experiment/json"
	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/host/logs"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Environment is what an app runs in.
type Environment struct {
	// Given holds the services that the settings are not asked for.
	Given          services.Services
	Settings       settings.Lookup
	Stdout, Stderr io.Writer
}

// Describe writes the app's manifest.
func (a *App) Describe(w io.Writer) error {
	err := a.Err()
	if err != nil {
		return err
	}
	return json.MarshalWrite(w, a.Manifest())
}

// Run serves the host until ctx ends, or until it must return ErrReplace. It takes the process to be its own.
func (a *App) Run(ctx context.Context, env Environment) error {
	err := a.Err()
	if err != nil {
		return err
	}
	port := env.Settings(settings.Port)
	if port == "" {
		return fmt.Errorf(`%s is not set: start the app with "onceward dev" or "func start"`, settings.Port)
	}
	in, err := a.Open(env, false)
	if err != nil {
		return err
	}
	limitGarbage(os.DirFS("/"))
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	// Nothing authenticates the host, so nothing but the host may connect.
	listener, err := net.Listen("tcp4", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", settings.Port, err), in.Close(ctx))
	}
	return in.serve(ctx, listener)
}

// Open starts an instance, which is hostless if no Functions host will call it. It does no I/O.
func (a *App) Open(env Environment, hostless bool) (*Instance, error) {
	err := a.Err()
	if err != nil {
		return nil, err
	}
	get := env.Settings
	level, err := zapcore.ParseLevel(cmp.Or(get(settings.LogLevel), "info"))
	if err != nil {
		return nil, fmt.Errorf("%s must be debug, info, warn or error", settings.LogLevel)
	}
	on, err := services.OpenWith(get, env.Given)
	if err != nil {
		return nil, err
	}
	on.Hostless = hostless
	var queues map[string]*azqueue.ServiceClient
	if !hostless {
		queues, err = a.openQueues(on, get)
		if err != nil {
			return nil, errors.Join(err, on.Close())
		}
	}
	return a.start(on, queues, logs.NewConsole(env.Stdout, env.Stderr, level), get), nil
}

// openQueues returns the queue service of each connection that a queue function has.
func (a *App) openQueues(on *services.Services, get settings.Lookup) (map[string]*azqueue.ServiceClient, error) {
	accounts := map[string]*azqueue.ServiceClient{}
	for _, f := range a.described {
		connection := trigger.QueueConnection(f)
		if f.Trigger != manifest.Queue || accounts[connection] != nil {
			continue
		}
		account, err := on.OpenQueues(get, connection)
		if err != nil {
			return nil, err
		}
		accounts[connection] = account
	}
	return accounts, nil
}
