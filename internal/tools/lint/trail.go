package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// trail is what the walk of one function found, for the checks to judge.
type trail struct {
	fn           *function
	sites        []*site
	commitBefore map[ast.Node]*site           // the latest commit that may have succeeded before a name or a return
	repeated     map[ast.Stmt][]*ast.CallExpr // the calls after whose success a loop may take another turn
	snoozes      []snooze
	unawaited    []ast.Node // the go statements and calls that leave a goroutine running after a commit
}

// snooze is a call of Snooze, with the calls that may have succeeded before it.
type snooze struct {
	fn     *function
	call   *ast.CallExpr
	passed []*site
}

// site is a call in the function being walked, or an error value that it names.
type site struct {
	summary
	expr      ast.Expr
	statement ast.Stmt
	inputs    value
	after     *site   // the commit that it follows, if any
	earlier   []*site // the effects that it follows

	fallible bool // it yields an error
	computes bool // it can fail, but does no I/O
	answers  bool // it writes the HTTP response
	excused  bool // it is not a step, but its error may still reach the caller
	noticed  bool // something is done about its error
	escapes  bool // its error reaches the caller
	consumed bool // a later effect, a branch or the caller depends on its other results
}

func (s *site) call() *ast.CallExpr {
	call, _ := s.expr.(*ast.CallExpr)
	return call
}

func (s *site) label() string {
	if s.call() != nil {
		return label(s.call())
	}
	return types.ExprString(s.expr)
}

// acts reports whether the call changes anything outside the process.
func (s *site) acts() bool { return s.Effect.On != "" || s.Commits }

func isStep(s *site) bool { return s.Step }

// value is what a variable or an expression holds.
type value struct {
	errors []*site // the calls whose error it holds, perhaps wrapped
	data   []*site // the calls from whose other results it was computed
}

func (v value) with(other value) value {
	return value{union(v.errors, other.errors), union(v.data, other.data)}
}

func union(a, b []*site) []*site {
	for _, s := range b {
		if !slices.Contains(a, s) {
			a = append(slices.Clip(a), s)
		}
	}
	return a
}

func notice(held value) {
	for _, s := range held.errors {
		s.noticed = true
	}
}
