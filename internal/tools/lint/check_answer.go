package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// answerCheck finds a random value that a handler makes itself, stores in a commit, and
// then answers with. If the handler runs again, the commit is a duplicate and the value is new.
type answerCheck struct {
	*index
	summaries *summariser
	accesses  accesses
	staging   staging
	findings  *findings
}

func (c answerCheck) run(fn *function) {
	if !fn.takes(writerType) || !reliesOnReceipts(fn, nil) {
		return
	}
	for commit := range within[*ast.CallExpr](fn.body) {
		for _, committed := range c.staging.closuresOf(commit) {
			c.checkClosure(fn, commit, committed.fn)
		}
	}
}

func (c answerCheck) checkClosure(handler *function, commit *ast.CallExpr, closure *function) {
	for _, r := range c.accesses.readsIn(closure.body) {
		if closure.declares(r.v) || !c.comesAtRandom(handler, r.place) {
			continue
		}
		answer := c.answerWith(handler, r.place, commit)
		if answer != nil {
			c.findings.report(answer, unstableAnswer, "%s is random, and the commit on line %d stores it: if the process dies before this answer is kept, "+
				"the retry answers with a value that was never stored. Make it inside the closure, and return it with onceward.CommitResult",
				r.place, c.line(commit))
		}
	}
}

// comesAtRandom reports whether a local variable comes from a random source.
func (c answerCheck) comesAtRandom(fn *function, at place) bool {
	if at.v.Kind() != types.LocalVar {
		return false
	}
	t := newTracer(c.summaries, fn)
	t.traceVariable(at.v, at.path)
	if t.culprit != nil && typeName(c.info.TypeOf(t.culprit)) == "time.Time" {
		return false
	}
	return slices.ContainsFunc(t.sources, func(s source) bool { return s.Call != "" && s.Outside == "" && !s.OnResume })
}

// answerWith returns the first call after a commit that gives the caller a value, or nil.
func (c answerCheck) answerWith(fn *function, value place, commit *ast.CallExpr) *ast.CallExpr {
	isWriter := func(id *ast.Ident) bool { return c.is(id, writerType) }
	for call := range within[*ast.CallExpr](fn.body) {
		gives := slices.ContainsFunc(c.accesses.readsIn(call), func(r read) bool { return r.overlaps(value) })
		if call.Pos() > commit.End() && gives && some(anywhere[*ast.Ident](call), isWriter) {
			return call
		}
	}
	return nil
}
