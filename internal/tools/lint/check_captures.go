package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// captureCheck reports a variable that a commit's closure sets, and that may hold a value which was never stored.
type captureCheck struct {
	*index
	summaries *summariser
	accesses  accesses
	staging   staging
	weights   weigher
	findings  *findings
}

// capture is the check of one closure.
type capture struct {
	captureCheck
	closure
}

// run checks the closures that a function commits or returns.
func (c captureCheck) run(fn *function) {
	for call := range within[*ast.CallExpr](fn.body) {
		for _, committed := range c.staging.closuresOf(call) {
			one := capture{c, committed}
			one.check(one.usesAfter(fn, call), reliesOnReceipts(fn, nil))
		}
	}
	for literal := range within[*ast.FuncLit](fn.body) {
		_, returned := c.parents[literal].(*ast.ReturnStmt)
		if returned && c.literals[literal].takes(txType) && !fn.takes(txType) {
			capture{c, c.staging.newClosure(c.literals[literal])}.check(nil, false)
		}
	}
}

// check reports the first harmful write to each captured variable.
func (c capture) check(after []use, hasDuplicates bool) {
	reported := map[*types.Var]bool{}
	for _, w := range c.writes {
		if !c.captures(w) || reported[w.v] {
			continue
		}
		answer := slices.IndexFunc(after, func(u use) bool { return u.overlaps(w.place) && u.weight == decisive })
		switch {
		case c.carriesOver(w, after):
			c.findings.report(w.at, capturedVariable, "%s is declared outside the commit's closure, which runs again after a conflict, "+
				"so it keeps what a run that was never stored put in it. Declare it inside the closure, and return it with onceward.CommitResult", w.place)
		case answer >= 0 && hasDuplicates && c.staging.stages(c.fn.body) && c.differsForDuplicate(w):
			c.findings.report(w.at, capturedVariable, "%s is set in the commit's closure and used on line %d, but a duplicate's run of the closure is discarded, "+
				"so it may hold a value that was never stored. Return it with onceward.CommitResult, which gives a duplicate the first result",
				w.place, c.line(after[answer].at))
		default:
			continue
		}
		reported[w.v] = true
	}
}

// carriesOver reports whether what one run writes can change the outcome of the next.
func (c capture) carriesOver(w write, after []use) bool {
	reset := func(node ast.Node) bool {
		return slices.ContainsFunc(c.writes, func(other write) bool { return other.at == node && other.resets(w.place) })
	}
	if c.alwaysFollows(c.fn.body, w.at, reset) {
		return false
	}
	if c.nextRunReads(w, reset) || addsToSharedState(w) {
		return true
	}
	usedAfter := slices.ContainsFunc(after, func(u use) bool { return u.overlaps(w.place) && u.weight != harmless })
	if !usedAfter {
		return false
	}
	if w.adds {
		return true
	}
	// A run that skips the write is stored all the same, and the variable keeps an earlier run's value.
	return c.isSkippable(w) && !c.alwaysRuns(c.fn.body, reset) && c.alwaysRuns(c.fn.body, c.staging.isStaging)
}

// nextRunReads reports whether the closure itself acts on what an earlier run has written.
func (c capture) nextRunReads(w write, reset func(ast.Node) bool) bool {
	for _, r := range c.accesses.readsIn(c.fn.body) {
		if !r.overlaps(w.place) || c.alwaysFollows(c.fn.body, r.id, reset) || c.weights.weigh(r.id) != decisive {
			continue
		}
		readsFirst := r.id.Pos() < w.at.End() && w.contains(r.place)
		feedsBack := readsFirst && (c.marksAsSeen(w) || !w.element && c.dependsOnTx(w.value))
		if w.adds || feedsBack || c.isSkippable(w) {
			return true
		}
	}
	return false
}

// isSkippable reports whether what a later run reads can make it skip an assignment, and so not overwrite it.
func (c capture) isSkippable(w write) bool {
	conditions := c.conditionsOf(c.fn.body, w.at)
	return !w.element && len(conditions) > 0 && slices.ContainsFunc(conditions[0], c.dependsOnTx)
}

// addsToSharedState reports whether a statement adds to a variable whose readers are out of sight.
func addsToSharedState(w write) bool {
	_, byCall := w.at.(*ast.CallExpr)
	shared := isGlobal(w.v) || w.v.Kind() != types.LocalVar && isReference(w.v.Type())
	return w.adds && !byCall && shared
}

// marksAsSeen reports whether a write adds a key to a set, as in "seen[id] = true".
func (c capture) marksAsSeen(w write) bool {
	if !w.element || w.value == nil {
		return false
	}
	t := c.info.Types[w.value]
	return t.Value != nil || types.Identical(t.Type, types.NewStruct(nil, nil))
}

// differsForDuplicate reports whether a duplicate, which reads the rows as the
// first delivery left them, may write another value or skip the write.
func (c capture) differsForDuplicate(w write) bool {
	if c.dependsOnTx(w.value) || c.chosenByTx(w.at, nil) {
		return true
	}
	t := newTracer(c.summaries, c.fn)
	if w.value != nil {
		t.trace(w.value, 0, "")
		if t.culprit != nil {
			return true
		}
	}
	return slices.ContainsFunc(c.staging.successes(c.fn), func(ret *ast.ReturnStmt) bool { return ret.End() < w.at.Pos() && c.chosenByTx(ret, nil) })
}

func (c capture) dependsOnTx(e ast.Expr) bool { return c.fromTx(e, map[ast.Node]bool{}) }

// fromTx reports whether a value depends on what the closure reads through its Tx.
func (c capture) fromTx(e ast.Expr, seen map[ast.Node]bool) bool {
	if e == nil || seen[e] {
		return false
	}
	seen[e] = true
	return slices.ContainsFunc(c.accesses.readsIn(e), func(r read) bool {
		return typeName(r.v.Type()) == txType || c.isUpdatedRow(r.v) || slices.ContainsFunc(c.writes, func(w write) bool {
			return w.overlaps(r.place) && (c.fromTx(w.value, seen) || c.chosenByTx(w.at, seen))
		})
	})
}

// chosenByTx reports whether what the closure reads decides if a node runs.
func (c capture) chosenByTx(node ast.Node, seen map[ast.Node]bool) bool {
	if seen == nil {
		seen = map[ast.Node]bool{}
	}
	return slices.ContainsFunc(slices.Concat(c.conditionsOf(c.fn.body, node)...), func(e ast.Expr) bool { return c.fromTx(e, seen) })
}

// isUpdatedRow reports whether v is the parameter of a literal that is passed along
// with the Tx, as the row of onceward.Update is.
func (c capture) isUpdatedRow(v *types.Var) bool {
	return v.Kind() == types.ParamVar && some(anywhere[*ast.FuncLit](c.fn.body), func(literal *ast.FuncLit) bool {
		call, ok := c.parents[literal].(*ast.CallExpr)
		return ok && encloses(literal.Type, v) && c.passes(call, txType)
	})
}

// use is a read of a captured variable after its commit.
type use struct {
	place
	at     ast.Node
	weight weight
}

// usesAfter returns the reads that can see what the closure left behind, once
// the commit that fn makes with it has succeeded.
func (c capture) usesAfter(fn *function, commit *ast.CallExpr) (uses []use) {
	if !slices.ContainsFunc(c.writes, c.captures) {
		return nil
	}
	top := fn.outermost()
	writes := c.accesses.writesIn(top.body)
	add := func(at ast.Node, of place, weigh func(ast.Node) weight) {
		overwrites := func(w write) bool { return w.resets(of) && commit.End() <= w.at.End() && w.at.End() <= at.Pos() }
		if !c.followsCommit(at, fn, commit) || slices.ContainsFunc(writes, overwrites) {
			return
		}
		u := use{of, at, weigh(at)}
		if c.asksIfChanged(top, commit, at) {
			u.weight = min(u.weight, forTail)
		}
		uses = append(uses, u)
	}
	for _, r := range c.accesses.readsIn(top.body) {
		add(r.id, r.place, c.weights.weigh)
	}
	for ret := range within[*ast.ReturnStmt](fn.body) {
		if len(ret.Results) > 0 {
			continue
		}
		for v := range fn.sig.Results().Variables() {
			add(ret, place{v: v}, func(ast.Node) weight { return decisive })
		}
	}
	return uses
}

// followsCommit reports whether a node can run once a commit that fn makes has succeeded.
func (c capture) followsCommit(at ast.Node, fn *function, commit *ast.CallExpr) bool {
	if !encloses(fn.node, at) {
		return at.Pos() > commit.End() // as after an Each whose items commit
	}
	for s := c.summaries.trailOf(fn).commitBefore[at]; s != nil; s = s.after {
		if s.expr == commit {
			return true
		}
	}
	return false
}

// asksIfChanged reports whether a function calls Tail.Changed between a commit and a use.
func (c capture) asksIfChanged(fn *function, commit, use ast.Node) bool {
	return some(anywhere[*ast.CallExpr](fn.body), func(call *ast.CallExpr) bool {
		return c.isCallOf(call, tailType+".Changed") && commit.End() < call.Pos() && call.Pos() < use.Pos()
	})
}
