package app

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/host/logs"
	"github.com/onceward/onceward/internal/host/route"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Instance is an app running on its services. It serves the Functions host's requests.
type Instance struct {
	Engine *engine.Engine

	services *services.Services
	observer work.Observer
	console  *logs.Console

	// triggers holds the functions that are not HTTP functions, by name.
	triggers map[string]*Function
	// endpoints holds the HTTP functions, by name.
	endpoints map[string]http.Handler
	routes    route.Table

	inbox *deadletter.Inbox
	// described is when the instance last stored its manifest.
	described atomic.Pointer[time.Time]

	// warnedOfBase64 holds the names of the functions that the warning was given for.
	warnedOfBase64 sync.Map
}

func (a *App) start(on *services.Services, queues map[string]*azqueue.ServiceClient, console *logs.Console, get settings.Lookup) *Instance {
	in := &Instance{
		services: on, observer: a.observer, console: console,
		triggers: map[string]*Function{}, endpoints: map[string]http.Handler{}, routes: route.NewTable(a.described),
	}
	config := engine.Config{
		Store: on.Store, Table: on.Table, Blobs: on.Blobs, Publishers: on.Publishers, Native: on.Native,
		Broadcaster: on.Broadcaster, TimeScale: on.TimeScale,
		Platform: sweep.Platform{Serves: true, Hostless: on.Hostless, MayFreeze: on.MayFreeze && !on.Hostless},
		Log:      console.Logger(), Observer: a.observer, Build: buildID, Retention: a.retention,
		Deployment: roster.Deployment{Program: program(), Retired: a.retired, Development: on.Development},
	}
	if on.Build != "" {
		config.Build = func() string { return on.Build }
	}
	for _, fn := range slices.Concat(a.resolved(get), builtIns(in, a.described)) {
		config.Functions = append(config.Functions, &fn.Function)
		if fn.Trigger == manifest.HTTP {
			in.endpoints[fn.Name] = in.newEndpoint(fn, a.middleware)
		} else {
			in.triggers[fn.Name] = fn
		}
	}
	in.Engine = engine.New(config)
	described := a.Manifest()
	described.Functions = trigger.ResolveAll(described.Functions, get)
	in.inbox = &deadletter.Inbox{Engine: in.Engine, Blobs: on.Blobs, App: described, TimeScale: on.TimeScale, Poison: deadletter.Poison{Accounts: queues}}
	return in
}

// resolved returns copies of the app's functions, with the names that the settings give their sources.
func (a *App) resolved(get settings.Lookup) []*Function {
	var functions []*Function
	for _, fn := range a.functions {
		copied := *fn
		copied.Function.Function = trigger.Resolve(fn.Function.Function, get)
		functions = append(functions, &copied)
	}
	return functions
}

// Close waits for the instance's background work, and closes the services that it opened.
func (in *Instance) Close(ctx context.Context) error {
	err := in.Engine.Close(ctx)
	observer, ok := in.observer.(interface{ Close(context.Context) error })
	if ok {
		err = errors.Join(err, observer.Close(ctx))
	}
	return errors.Join(err, in.services.Close())
}

// program is the path of the running main package.
var program = sync.OnceValue(func() string {
	info, ok := debug.ReadBuildInfo()
	if ok {
		return info.Path
	}
	return ""
})

// buildID names the running build: by its commit if that says it all, else by its content.
var buildID = sync.OnceValue(func() string {
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "vcs.modified", Value: "false"}) {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				return fmt.Sprintf("%.12s", s.Value)
			}
		}
	}
	path, _ := os.Executable() // On failure, Open fails too.
	binary, err := os.Open(path)
	if err != nil {
		return "unknown"
	}
	defer binary.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, binary)
	if err != nil {
		return "unknown"
	}
	return fmt.Sprintf("sha256:%.6x", sum.Sum(nil))
})
