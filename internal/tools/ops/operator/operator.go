// Package operator is what a person on call can see and do, for the command line
// and the dashboard alike. It only reads and marks tasks: the running app executes
// them, and checks its own declarations again when it does.
package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/store"
)

// ErrUnknownApp reports an action that needs the app's functions, when they are not known.
var ErrUnknownApp = errors.New("the app's functions are not known: it has not swept this store yet, so name its source with --app")

// Operator works on one app's store. It is safe for concurrent use.
type Operator struct {
	Engine *engine.Engine
	App    manifest.Manifest // empty if it is not known
}

// New returns an operator for the app. The services stay the caller's to close.
func New(on *services.Services, app manifest.Manifest) *Operator {
	config := engine.Config{
		Store: on.Store, Table: on.Table, TimeScale: on.TimeScale,
		Retention: time.Duration(app.RetentionDays) * 24 * time.Hour,
	}
	for _, fn := range app.Functions {
		config.Functions = append(config.Functions, &work.Function{Function: fn})
	}
	return &Operator{Engine: engine.New(config), App: app}
}

// StoredApp returns the manifest that the running app keeps in its store, or an empty one.
func StoredApp(ctx context.Context, on *services.Services) (manifest.Manifest, error) {
	app, err := New(on, manifest.Manifest{}).Engine.Roster.StoredManifest(ctx)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return app, err
}

// Close finishes the bookkeeping that actions have left.
func (o *Operator) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	return o.Engine.Close(ctx)
}

// Function returns the user's function that has, or once had, the name.
func (o *Operator) Function(name string) (manifest.Function, error) {
	if len(o.App.Functions) == 0 {
		return manifest.Function{}, ErrUnknownApp
	}
	fn, ok := o.App.Find(name)
	if ok && !fn.BuiltIn {
		return fn, nil
	}
	var names []string
	for _, fn := range o.App.Functions {
		if !fn.BuiltIn {
			names = append(names, fn.Name)
		}
	}
	return manifest.Function{}, fmt.Errorf("the app has no function %q of its own: it has %s", name, strings.Join(names, ", "))
}

// Pause returns once no instance starts the function any more. Runs already under way finish.
func (o *Operator) Pause(ctx context.Context, name string) error {
	fn, err := o.Function(name)
	if err != nil {
		return err
	}
	if !trigger.Pausable(fn) {
		return fmt.Errorf("%s cannot be paused: only events, jobs and queue messages can wait, and its trigger is %s", fn.Name, fn.Trigger)
	}
	err = o.Engine.Controls.Pause(ctx, fn.Name)
	if err != nil {
		return err
	}
	return o.Engine.Controls.Await(ctx)
}

// Resume returns once every instance runs the function again, and all that it parked is due.
func (o *Operator) Resume(ctx context.Context, name string) error {
	paused, err := o.Engine.Controls.Paused(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(paused, name) { // A pause can be ended even if the app no longer has the function.
		fn, err := o.Function(name)
		if err != nil {
			return err
		}
		name = fn.Name
	}
	err = o.Engine.Controls.Resume(ctx, name)
	if err != nil {
		return err
	}
	err = o.Engine.Controls.Await(ctx)
	if err != nil {
		return err
	}
	return o.Engine.Controls.Unpark(ctx, name, time.Now())
}

// tidy takes the chosen tasks, which are of the kinds, off the attention list. An earlier
// command may have changed them, and been killed before it did that.
func (o *Operator) tidy(ctx context.Context, kinds []layout.Kind, isChosen func(layout.TaskRef) (bool, error)) error {
	if len(kinds) == 0 {
		return nil
	}
	for listed, err := range inspect.Tasks(ctx, o.Engine, inspect.Query{States: inspect.Waiting, Kinds: kinds}) {
		if err != nil {
			return err
		}
		chosen, err := isChosen(listed.Ref)
		if chosen {
			err = o.Engine.Tasks.Tidy(ctx, listed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
