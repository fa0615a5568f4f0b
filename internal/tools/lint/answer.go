package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// checkAnswer finds a random value that a handler makes itself, stores in a commit, and
// then answers with. If the handler runs again, the commit is a duplicate and the value is new.
func (p *program) checkAnswer(fn *function) {
	if !fn.takes(writerType) || !reliesOnReceipts(fn, nil) {
		return
	}
	for commit := range within[*ast.CallExpr](fn.body) {
		for _, c := range p.closuresOf(commit) {
			for _, r := range p.readsIn(c.fn.body) {
				if c.fn.declares(r.v) || !p.isRandom(fn, r.place) {
					continue
				}
				answer := p.answerWith(fn, r.place, commit)
				if answer != nil {
					p.report(answer, unstableAnswer, nil, "%s is random, and the commit on line %d stores it: if the process dies before this answer is kept, "+
						"the retry answers with a value that was never stored. Make it inside the closure, and return it with onceward.CommitResult", r.place, p.line(commit))
				}
			}
		}
	}
}

// isRandom reports whether a local variable comes from a random source.
func (p *program) isRandom(fn *function, at place) bool {
	if at.v.Kind() != types.LocalVar {
		return false
	}
	t := p.newTracer(fn)
	t.traceVariable(at.v, at.path)
	if t.culprit != nil && typeName(p.info.TypeOf(t.culprit)) == "time.Time" {
		return false
	}
	return slices.ContainsFunc(t.sources, func(s source) bool { return s.Call != "" && s.Outside == "" && !s.OnResume })
}

// answerWith returns the first call after a commit that gives the caller a value, or nil.
func (p *program) answerWith(fn *function, value place, commit *ast.CallExpr) *ast.CallExpr {
	isWriter := func(id *ast.Ident) bool { return p.is(id, writerType) }
	for call := range within[*ast.CallExpr](fn.body) {
		gives := slices.ContainsFunc(p.readsIn(call), func(r read) bool { return r.overlaps(value) })
		if call.Pos() > commit.End() && gives && some(anywhere[*ast.Ident](call), isWriter) {
			return call
		}
	}
	return nil
}
