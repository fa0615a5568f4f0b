// Package work holds the words that every part of the engine shares: a function,
// one call of it, how that call ended, and who is told about it.
package work

import (
	"cmp"
	"context"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	// DefaultTimeout leaves room to answer inside Event Grid's 30 seconds.
	DefaultTimeout = 25 * time.Second
	// Source is the source of every event that an app publishes.
	Source = "/onceward"
)

// Function is a registered handler with its types erased.
type Function struct {
	manifest.Function

	Decode Decoder
	// Upcasts convert the results and signals that a workflow has stored.
	Upcasts codec.Upcasts
	// Packed means that each message is unpacked into records, and Decode takes one of those.
	Packed bool

	// SureIDs says that the source never gives one id to two events, so their data is not compared.
	SureIDs bool
}

// Decoder turns an event into a unit of work. For a job, the event holds its id
// and payload. An error means that the payload can never be handled.
type Decoder func(event.Event) (Unit, error)

// Unit is a decoded payload, bound to its handler.
type Unit struct {
	// BusinessKey identifies the work in place of the event's id, if it is set.
	BusinessKey string
	// Forced means that a person has accepted that the work may have been done before.
	Forced bool
	// Apart means that a person has said that this is not the event that first had its id.
	Apart bool
	// LimitKey says whose limit the work counts against, if the function has one.
	LimitKey string
	Run      func(context.Context) error
	// Workflow is set for a workflow, and the dispatcher makes Run from it.
	Workflow *Workflow
}

// Call decodes an event. It survives a panic in the user's Validate and key functions.
func (d Decoder) Call(ev event.Event) (unit Unit, err error) {
	err = Recovered(func() (err error) {
		unit, err = d(ev)
		return err
	})
	return unit, err
}

// Lineage is the first name that the function ever had. Its receipts and tasks
// are kept under that name.
func (f *Function) Lineage() string {
	if len(f.Formerly) > 0 {
		return f.Formerly[0]
	}
	return f.Name
}

// Timeout is how long one invocation may take.
func (f *Function) Timeout() time.Duration {
	return cmp.Or(time.Duration(f.TimeoutSeconds*float64(time.Second)), DefaultTimeout)
}

// Declared returns the function's declaration.
func (f *Function) Declared() declaration.Kind { return declaration.Kind(f.Declaration) }

// Is reports whether the function exists and has the declaration.
func (f *Function) Is(kind declaration.Kind) bool { return f != nil && f.Declared() == kind }

// Functions is an app's functions. Looking up one that the app lacks gives nil.
type Functions struct {
	All []*Function
	// ByName finds a function by its former names too.
	ByName    map[string]*Function
	ByJobType map[string]*Function
}

// Index returns the functions, ready to be looked up.
func Index(all []*Function) Functions {
	index := Functions{All: all, ByName: map[string]*Function{}, ByJobType: map[string]*Function{}}
	for _, fn := range all {
		index.ByName[fn.Name] = fn
		for _, name := range fn.Formerly {
			index.ByName[name] = fn
		}
		if fn.JobType != "" {
			index.ByJobType[fn.JobType] = fn
		}
	}
	return index
}

// Workflow is a workflow as the user wrote it, bound to its job's payload.
type Workflow struct {
	// Handler calls the user's function, and leaves what that returns in Result.
	Handler func(ctx context.Context, due time.Time) error
	// Result points to a variable of the workflow's result type.
	Result any
	// Invalid is what the payload's Validate method has just said. It counts only before the first step.
	Invalid error
}
