package invocation

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// Scope is an invocation, or one item of a fan-out within it.
type Scope struct {
	inv    *Invocation
	parent *Scope // It is nil unless this is an item.
	item   string
	label  string

	mu          sync.Mutex
	decisions   []*Decision
	retries     map[string]int // It counts how often each commit has been tried again after a decision.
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

// Invocation returns the invocation that the scope belongs to.
func (s *Scope) Invocation() *Invocation { return s.inv }

// Item returns an id for the scope's item and those that it is nested in, and the
// item's own label, which is for people. Both are empty outside a fan-out.
func (s *Scope) Item() (id, label string) { return s.item, s.label }

// Logger returns the invocation's logger, with the item if there is one.
func (s *Scope) Logger() *zap.Logger {
	if s.inv.answered && s.inv.BeganStep() {
		return zap.NewNop() // The handler would report a failure that is none.
	}
	if s.item == "" {
		return s.inv.log()
	}
	return s.inv.log().With(zap.String("item", s.label))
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
	return s.inv.call
}

// StableID returns an id that is the same on every delivery of the work, for a name within the item that has the id.
func (inv *Invocation) StableID(item, name string) string {
	inv.steps.named.Store(true)
	id := layout.Hash(inv.identity.id, "id", item, name)
	if inv.identity.untyped != "" {
		inv.untypedIDs.Store(id, layout.Hash(inv.identity.untyped, "id", item, name))
	}
	return id
}
