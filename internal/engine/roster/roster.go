// Package roster checks a deployment against the functions that have run on its
// table before. It refuses another app, holds a function that looks renamed,
// and knows which of a function's steps may have been.
//
// A process makes the check when it first needs the table, and remembers the answer.
package roster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

// ErrHeld reports a function that may not run until its developer has said whether it was renamed.
var ErrHeld = errors.New("held as a possible rename")

// Deployment is what the check needs to know of an app, beyond its functions.
type Deployment struct {
	// Program is the app's main package, if that is known.
	Program string
	// Retired names the functions that the app once had, and that nothing succeeds.
	Retired []string
	// Development means that functions come and go, so a finding about its own program is only logged.
	Development bool
}

// Roster makes the check for one app.
type Roster struct {
	deployment Deployment
	db         *db.DB
	clock      pace.Clock
	functions  work.Functions
	log        *zap.Logger
	background *pace.Background
	build      func() string

	taken    takenSteps
	latest   atomic.Pointer[standing]
	checking singleflight.Group
}

// New returns a Roster for the build that build names. It does no I/O.
func New(database *db.DB, clock pace.Clock, background *pace.Background, functions work.Functions,
	log *zap.Logger, build func() string, deployment Deployment,
) *Roster {
	return &Roster{db: database, clock: clock, background: background, functions: functions, log: log, build: build, deployment: deployment}
}

// standing is the result of a check.
type standing struct {
	record
	refusal error
	at      time.Time
}

// Admit returns an error if the table is another app's. Given a function, it
// returns ErrHeld if that is held. Once the app is admitted, it does no I/O.
func (r *Roster) Admit(ctx context.Context, fn *work.Function) error {
	s := r.latest.Load()
	if s == nil || s.refusal != nil && time.Since(s.at) >= r.clock.Scaled(manifest.LocalSweepInterval) {
		err := r.Refresh(ctx)
		if err != nil {
			return err
		}
		s = r.latest.Load()
	}
	if s.refusal == nil && fn != nil && s.Held[fn.Name] != "" {
		return fmt.Errorf("%s is %w: %s", fn.Name, ErrHeld, s.Held[fn.Name])
	}
	return s.refusal
}

// Refresh makes the check again, and records that the app's functions are still in use.
func (r *Roster) Refresh(ctx context.Context) error {
	checked := r.checking.DoChan("", func() (any, error) {
		ctx, cancel := pace.Aside(context.Background()) // It belongs to no one caller.
		defer cancel()
		return nil, db.UntilNoConflict(ctx, func() error { return r.check(ctx) })
	})
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case result := <-checked:
		if result.Err != nil {
			return fmt.Errorf("check which app the table belongs to: %w", result.Err)
		}
		return nil
	}
}

func (r *Roster) check(ctx context.Context) error {
	stored, version, err := load(ctx, r.db)
	if err == nil && version == "" {
		stored, err = r.fromManifest(ctx)
	}
	if err != nil {
		return err
	}
	next, refusal := r.enrol(stored)
	if refusal == nil {
		next.Members = slices.Clone(next.Members)
		for i, m := range next.Members {
			next.Members[i] = r.withSteps(m)
		}
	}
	if !reflect.DeepEqual(next, stored) {
		err := save(ctx, r.db, next, version)
		if err != nil {
			return err
		}
	}
	for name, why := range next.Held {
		if refusal == nil {
			r.log.Error("a function is "+ErrHeld.Error(), zap.String("function", name), zap.String("reason", why))
		}
	}
	r.latest.Store(&standing{record: next, refusal: refusal, at: time.Now()})
	return nil
}

// MayHaveForgotten reports whether an admitted function has run for so long that
// some of its receipts may have expired.
func (r *Roster) MayHaveForgotten(fn *work.Function) bool {
	m := r.memberOf(fn)
	return m != nil && r.clock.TooOld(m.Since)
}

// Held reads why each function of the last deployment that is held may not run, by its name.
func (r *Roster) Held(ctx context.Context) (map[string]string, error) {
	stored, _, err := load(ctx, r.db)
	return stored.Held, err
}

// IsForeign reports whether an Event Grid subscription is that of an app which was refused.
func (r *Roster) IsForeign(ctx context.Context, subscription string) (bool, error) {
	stored, _, err := load(ctx, r.db)
	return slices.ContainsFunc(stored.Foreign, func(name string) bool {
		return strings.EqualFold(manifest.SubscriptionName(name), subscription)
	}), err
}
