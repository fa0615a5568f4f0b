package lint

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

// snoozeCheck finds the handlers that snooze in order to repeat a step.
//
// A snoozed handler runs again under the same identity, so a step that it took before is a
// duplicate. That is right only for a handler that takes a step and then waits for something else.
type snoozeCheck struct {
	*index
	summaries *summariser
	accesses  accesses
	staging   staging
	names     namer
	weights   weigher
	findings  *findings
}

// round is the check of one commit's closure, as what may be one round of many.
type round struct {
	snoozeCheck
	closure
}

func (c snoozeCheck) run(fn *function) {
	for _, s := range c.summaries.trailOf(fn).snoozes {
		for i, step := range s.passed {
			if step.Step {
				c.checkStep(s, step, s.passed[i+1:])
			}
		}
	}
}

// checkStep checks a step that a Snooze follows. The calls between them are in later.
func (c snoozeCheck) checkStep(s snooze, step *site, later []*site) {
	call := step.call()
	tests := c.testsBetween(call, s)
	if c.isCallOf(call, "onceward.Once") && c.hasFixedName(s.fn, step, onceName) && c.decidedBy(tests, c.resultOf(call)) {
		c.findings.report(call.Fun, reusedName, "the result of this Once decides the Snooze on line %d, but the next try gets the same result "+
			"and runs nothing, so the handler snoozes for ever. Read outside the Once, or return the Snooze from inside it", c.line(s.call))
		return
	}
	if !c.hasFixedName(s.fn, step, commitName) || !reliesOnReceipts(s.fn, nil) {
		return
	}
	looksAgain := slices.ContainsFunc(later, func(next *site) bool { return next.fallible && next.Fails })
	alwaysSnoozes := len(tests) == 0 && !looksAgain
	for _, committed := range c.staging.closuresOf(call) {
		r := round{c, committed}
		if alwaysSnoozes && r.isOneRound(s) || r.asksToSnooze(call, tests) || r.storesPoll(call, tests) {
			c.findings.report(call.Fun, reusedName, "the Snooze on line %d runs this commit again under the same name, "+
				"so every round after the first is a duplicate and stores nothing. "+
				"Put the round in the name, such as a page's cursor, or schedule a job for the next round", c.line(s.call))
		}
	}
}

// hasFixedName reports whether a step has the same name on every try of the handler.
func (c snoozeCheck) hasFixedName(fn *function, step *site, kind nameKind) bool {
	return slices.ContainsFunc(c.names.namings(step.call()), func(n naming) bool {
		_, fixed := c.names.inputs(fn.body, n.parts...)
		if !fixed || n.kind != kind {
			return false
		}
		// The caller of a helper may pass it another name on each try.
		return fn.isEntry() || len(n.parts) == 0 || c.info.Types[n.parts[len(n.parts)-1]].Value != nil
	})
}

// testsBetween returns the tests on the way from a step to a Snooze, except those which find no error.
func (c snoozeCheck) testsBetween(step *ast.CallExpr, s snooze) (tests []test) {
	add := func(e ast.Expr, holds bool) {
		if e.End() > step.End() {
			tests = append(tests, splitTest(e, holds)...)
		}
	}
	for child, parent := range c.ancestorsIn(s.fn.body, s.call) {
		before, _ := c.siblings(child)
		for _, stmt := range before {
			guard, ok := stmt.(*ast.IfStmt)
			if ok && guard.Else == nil && exitOf(guard.Body) != nil {
				add(guard.Cond, false)
			} else if stmt.Pos() > step.End() && some(within[*ast.ReturnStmt](stmt), always) {
				add(s.call, true) // The Snooze stands in for a condition that is not understood.
			}
		}
		switch n := parent.(type) {
		case *ast.IfStmt:
			add(n.Cond, child == n.Body)
		case *ast.CaseClause:
			stmt, ok := c.parents[c.parents[n]].(*ast.SwitchStmt)
			switch {
			case !ok || len(n.List) != 1:
				add(s.call, true)
			case stmt.Tag == nil:
				add(n.List[0], true)
			default:
				add(&ast.BinaryExpr{X: stmt.Tag, Op: token.EQL, Y: n.List[0]}, true)
			}
		case *ast.ForStmt, *ast.RangeStmt, *ast.CommClause:
			add(s.call, true)
		}
	}
	return slices.DeleteFunc(tests, func(t test) bool {
		e := t.equality()
		return e != nil && c.isNil(e.Y) && isError(c.info.TypeOf(e.X))
	})
}

// resultOf returns the variable that is given the result of a step, or nil.
func (c snoozeCheck) resultOf(step *ast.CallExpr) *types.Var {
	assignment, ok := c.parents[step].(*ast.AssignStmt)
	if ok && !c.is(assignment.Lhs[0], tailType) && !isError(c.results(step)[0]) {
		return c.variable(assignment.Lhs[0])
	}
	return nil
}

// decidedBy reports whether there are tests, and they depend on nothing but a variable.
func (c snoozeCheck) decidedBy(tests []test, v *types.Var) bool {
	return len(tests) > 0 && v != nil && every(tests, func(t test) bool {
		reads := c.accesses.readsIn(t.expr)
		return len(reads) > 0 && every(reads, func(r read) bool { return r.v == v }) && !some(within[ast.Expr](t.expr), c.names.canVary)
	})
}

// isOneRound reports whether a closure that is always followed by a Snooze is meant to
// run again: it counts, or works through a range, or is all that the handler ever does.
func (c round) isOneRound(s snooze) bool {
	waitsToTakeAStep := some(within[*ast.CallExpr](s.fn.body), func(call *ast.CallExpr) bool {
		return c.summaries.ofCall(call).Step && !slices.ContainsFunc(s.passed, func(passed *site) bool { return passed.expr == call })
	})
	if waitsToTakeAStep {
		return false // The closure may be meant to run once, as when it holds stock until a payment comes.
	}
	counts := slices.ContainsFunc(c.writes, func(w write) bool { return w.adds })
	canEnd := some(within[*ast.ReturnStmt](s.fn.body), func(ret *ast.ReturnStmt) bool {
		finishes := some(within[*ast.CallExpr](ret), func(call *ast.CallExpr) bool { return c.passes(call, contextType) })
		return !encloses(ret, s.call) && (finishes || slices.Contains(c.staging.successes(s.fn), ret))
	})
	endless := s.fn.isEntry() && !canEnd && len(c.conditionsOf(s.fn.body, s.call)) == 0
	return c.alwaysRuns(c.fn.body, c.staging.changes) && (counts || c.calls(c.fn.body, txType+".Scan") || endless)
}

// asksToSnooze reports whether a run that has changed something can itself make the tests pass.
func (c round) asksToSnooze(commit *ast.CallExpr, tests []test) bool {
	afterChange := func(node ast.Node) bool {
		for _, parent := range c.ancestorsIn(c.fn.body, node) {
			if c.staging.changes(parent) {
				return true
			}
		}
		return c.alwaysFollows(c.fn.body, node, c.staging.changes) || c.alwaysRuns(node, c.staging.changes)
	}
	passes := func(value ast.Expr) bool { return every(tests, func(t test) bool { return c.canPass(t, value) }) }
	if c.decidedBy(tests, c.resultOf(commit)) {
		return slices.ContainsFunc(c.staging.successes(c.fn), func(ret *ast.ReturnStmt) bool {
			return len(ret.Results) == 2 && afterChange(ret) && passes(ret.Results[0])
		})
	}
	return slices.ContainsFunc(c.writes, func(w write) bool {
		return c.captures(w) && w.path == "" && c.decidedBy(tests, w.v) && afterChange(w.at) && passes(w.value)
	})
}

// canPass reports whether a test can pass when its variable is given a value by a run that has changed something.
func (c round) canPass(t test, value ast.Expr) bool {
	subject := t.expr
	op := token.EQL
	limit := constant.MakeBool(true)
	e, ok := subject.(*ast.BinaryExpr)
	if ok {
		subject = e.X
		op = e.Op
		limit = c.info.Types[e.Y].Value
		if limit == nil || op == token.LAND || op == token.LOR {
			return false
		}
	}
	path := c.placeOf(subject).path
	if path != "" {
		value = c.fieldOf(value, path)
		if value == nil {
			return false
		}
	}
	known := c.valueAfterWork(value, limit)
	if known == nil || known.Kind() != limit.Kind() {
		return true
	}
	return constant.Compare(known, op, limit) == t.holds
}

// valueAfterWork returns what an expression that is compared with limit is once the closure has changed something, or nil.
func (c round) valueAfterWork(value ast.Expr, limit constant.Value) constant.Value {
	known := c.info.Types[value].Value
	isConstant := known != nil
	defs := c.definitions[c.placeOf(value).v]
	if len(defs) > 0 && every(defs, func(d definition) bool { return c.info.Types[d.value].Value != nil }) {
		known = c.info.Types[defs[len(defs)-1].value].Value // A flag ends up as the work sets it.
	}
	if !isConstant && isZero(limit) && (known == nil || isZero(known)) {
		return constant.MakeInt64(1) // A count of what was changed is above zero.
	}
	return known
}

// storesPoll reports whether a closure stores the very thing that the handler polls:
// a status that it has read from outside, or a page that it has fetched by a stored cursor.
func (c round) storesPoll(commit *ast.CallExpr, tests []test) bool {
	if len(tests) != 1 || !c.alwaysRuns(c.fn.body, c.staging.changes) {
		return false
	}
	for _, polled := range c.accesses.readsIn(tests[0].expr) {
		fetch, isCall := c.resolve(polled.id).(*ast.CallExpr)
		if !isCall || fetch.End() > commit.Pos() || !c.passes(fetch, contextType) || c.summaries.ofCall(fetch).Step {
			continue
		}
		isOutside := c.summaries.ofCall(fetch).Effect.On != ""
		if isOutside && c.stores(polled.place) || c.mentions(c.fn.body, polled.v) && c.movesCursorOf(fetch) {
			return true
		}
	}
	return false
}

// stores reports whether the closure does more with a value than test it or log it.
func (c round) stores(value place) bool {
	return slices.ContainsFunc(c.accesses.readsIn(c.fn.body), func(r read) bool {
		onlyTested := some(anywhere[*ast.IfStmt](c.fn.body), func(s *ast.IfStmt) bool { return encloses(s.Cond, r.id) })
		return r.place == value && !onlyTested && c.weights.weigh(r.id) == decisive
	})
}

// movesCursorOf reports whether the closure puts a row that was read to make a fetch, with a value from that fetch.
func (c round) movesCursorOf(fetch *ast.CallExpr) bool {
	for get := range anywhere[*ast.CallExpr](c.declarationOf(fetch)) {
		if !c.isCallOf(get, "onceward.Partition.Get") || len(get.Args) != 3 {
			continue
		}
		cursor := c.placeOf(get.Args[2])
		fetchesByIt := slices.ContainsFunc(c.accesses.readsIn(fetch), func(r read) bool { return cursor.overlaps(r.place) })
		if fetchesByIt && c.putsResultOf(fetch, get.Args[1]) {
			return true
		}
	}
	return false
}

// putsResultOf reports whether the closure puts a row under a key, with a value that comes from a call.
func (c round) putsResultOf(call *ast.CallExpr, key ast.Expr) bool {
	return some(anywhere[*ast.CallExpr](c.fn.body), func(put *ast.CallExpr) bool {
		if !c.isCallOf(put, txType+".Put") || types.ExprString(put.Args[0]) != types.ExprString(key) {
			return false
		}
		return c.comesFrom(put.Args[len(put.Args)-1], func(node ast.Node) bool { return node == call })
	})
}
