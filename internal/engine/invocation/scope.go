package invocation

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// Scope is an invocation, or one item of a fan-out within it.
type Scope struct {
	Invocation *Invocation

	Item string // identifies the item, and those it is nested in
	Key  string // the item's own key, for people

	parent *Scope // of an item

	mu          sync.Mutex
	decisions   []*Decision
	retries     map[string]int // how often each commit has been tried again after a decision
	itemSnoozed bool
}

type scopeKey struct{}

var errNoInvocation = errors.New("the context does not come from an Onceward handler")

// In returns a context from which Of finds the scope.
func (s *Scope) In(ctx context.Context) context.Context { return context.WithValue(ctx, scopeKey{}, s) }

// Of returns the scope of a handler's context.
func Of(ctx context.Context) (*Scope, error) {
	s, ok := ctx.Value(scopeKey{}).(*Scope)
	if ok {
		return s, nil
	}
	return nil, errNoInvocation
}

// Reserve takes a step's key for this invocation, until release is called.
// A second step under the same key would be mistaken for a duplicate of the first.
// If the request has been answered, every key counts as taken.
func (s *Scope) Reserve(key string) (release func(), ok bool) {
	s.Invocation.Steps.begun.Store(true)
	_, taken := s.Invocation.names.LoadOrStore(key, true)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !slices.ContainsFunc(s.decisions, func(d *Decision) bool { return d.Step == key }) { // a refusal is no failure
			s.Invocation.Steps.failed.Store(true)
		}
		s.Invocation.names.Delete(key)
	}, !taken && !s.Invocation.Steps.Barred
}

// Logger returns the invocation's logger, with the item if there is one.
func (s *Scope) Logger() *zap.Logger {
	if s.Invocation.Steps.Barred && s.Invocation.Steps.Begun() {
		return zap.NewNop() // the handler would report a failure that is none
	}
	if s.Item == "" {
		return s.Invocation.log()
	}
	return s.Invocation.log().With(zap.String("item", s.Key))
}

// Logger returns the logger of a handler's context, or zap's global one for any other.
func Logger(ctx context.Context) *zap.Logger {
	s, err := Of(ctx)
	if err != nil {
		return zap.L()
	}
	return s.Logger()
}

// CallOf returns the host's request for a running invocation.
func CallOf(ctx context.Context) work.Call {
	s, err := Of(ctx)
	if err != nil {
		return work.Call{Log: zap.L()}
	}
	return s.Invocation.Call
}

// StableID returns an id that is the same on every delivery of the invocation's work.
func StableID(ctx context.Context, name string) string {
	s, err := Of(ctx)
	if err != nil {
		panic("onceward.StableID: " + err.Error())
	}
	s.Invocation.Steps.named.Store(true)
	under := func(identity string) string { return layout.Hash(identity, "id", s.Item, name) }
	if s.Invocation.Untyped != "" {
		s.Invocation.untypedIDs.Store(under(s.Invocation.Identity), under(s.Invocation.Untyped))
	}
	return under(s.Invocation.Identity)
}
