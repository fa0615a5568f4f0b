package lint

import (
	"go/ast"
	"slices"
	"strings"
)

// onlyReads reports whether a site is known to change nothing outside the process.
// A library's call that takes a context may do anything, unless it is Onceward's or a query.
func (w *walker) onlyReads(s *site) bool {
	if s.acts() {
		return false
	}
	if !s.Fails || !s.Opaque || s.computes {
		return true
	}
	name := w.calleeName(s.call())
	return strings.HasPrefix(name, "onceward.") || strings.HasPrefix(name, "database/sql.")
}

// retryIsHarmless reports whether the function can fail at a site, after its commit, and run
// again with nothing lost or doubled: it has no effect but its steps, and no tail is still to come.
func (w *walker) retryIsHarmless(at *site) bool {
	hasEffect := func(s *site) bool {
		inTail := s.call() != nil && w.passes(s.call(), tailType) // a duplicate does not repeat it
		return s.Effect.On != "" && !s.Step && !inTail
	}
	tailToCome := func(id *ast.Ident) bool {
		v := w.variable(id)
		return v != nil && v.Name() != "_" && typeName(v.Type()) == tailType && (id.Pos() > at.expr.Pos() || !w.fn.declaresInBody(v))
	}
	return w.onlyReads(at) && !slices.ContainsFunc(w.sites, hasEffect) && !some(anywhere[*ast.Ident](w.fn.body), tailToCome)
}
