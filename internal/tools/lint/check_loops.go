package lint

import (
	"go/ast"
	"slices"
)

// loopCheck reports the names that are the same in each turn of a loop.
type loopCheck struct {
	*index
	summaries *summariser
	accesses  accesses
	names     namer
	findings  *findings
	*trail
}

const nameEachTurn = "Put the item's key in the name, or use onceward.Each"

var reusedInLoop = map[nameKind]string{
	commitName:     "commits under the same name, in the same partition, so the second turn fails and its work is never stored",
	onceName:       "runs a Once of the same name, so the second turn fails and its effect never happens",
	stepName:       "takes a step of the same name, so the workflow is held in the second turn",
	workflowCommit: "commits under the same name, which in a workflow means one step whatever the partition, so the workflow is held in the second turn",
	rowKey:         "puts a row under the same StableID, so each row overwrites the one before",
	providerKey:    "sends the same StableID as its idempotency key, so the provider drops every request but the first",
	itemID:         "gets the same StableID, so the items all have one id",
}

func (c loopCheck) run() {
	for loop, calls := range c.repeated {
		if c.endsOnSuccess(loop) {
			continue
		}
		for _, call := range calls {
			c.checkCall(loop, call)
		}
	}
}

func (c loopCheck) checkCall(loop ast.Stmt, call *ast.CallExpr) {
	for _, n := range c.names.namings(call) {
		_, fixed := c.names.inputs(loop, n.parts...)
		if fixed && !c.runsInOneTurn(loop, call) && c.needsOwnName(n, loop) {
			c.findings.report(n.call.Fun, reusedName, "every turn of the loop on line %d %s. %s", c.line(loop), reusedInLoop[n.kind], nameEachTurn)
		}
	}
}

// endsOnSuccess reports whether a loop may be a retry: its condition tests an error, or a flag that can stand for one.
func (c loopCheck) endsOnSuccess(loop ast.Stmt) bool {
	retry, isFor := loop.(*ast.ForStmt)
	if !isFor {
		return false
	}
	for _, tested := range c.accesses.readsIn(retry.Cond) {
		if isError(tested.v.Type()) {
			return true
		}
		for _, w := range c.accesses.writesIn(retry.Body) {
			if w.place == tested.place && c.setsFlag(w) {
				return true
			}
		}
	}
	return false
}

// setsFlag reports whether a write stores a constant, or whether something is nil.
func (c loopCheck) setsFlag(w write) bool {
	if w.adds {
		return false
	}
	comparison, isBinary := w.value.(*ast.BinaryExpr)
	return c.info.Types[w.value].Value != nil || isBinary && c.isNil(comparison.Y)
}

// needsOwnName is false where one StableID for all turns can be what the code means.
func (c loopCheck) needsOwnName(n naming, loop ast.Stmt) bool {
	switch n.kind {
	case workflowCommit:
		return c.summaries.inWorkflow(c.fn, nil)
	case providerKey: // Retries of one request share a key, so the request must depend on the loop's item.
		items, isRange := loop.(*ast.RangeStmt)
		return isRange && c.sendsEachItem(items)
	case itemID: // The entries of one transfer, each in a partition of its own, may share an id.
		return !slices.ContainsFunc(c.repeated[loop], func(call *ast.CallExpr) bool { return c.summaries.ofCall(call).Commits })
	}
	return true
}

// sendsEachItem reports whether a loop has an effect that depends on the item of the turn.
func (c loopCheck) sendsEachItem(loop *ast.RangeStmt) bool {
	namesItem := func(node ast.Node) bool {
		id, isName := node.(*ast.Ident)
		if !isName || c.variable(id) == nil {
			return false
		}
		if loop.Value != nil {
			return c.variable(id) == c.variable(loop.Value)
		}
		return c.variable(id) == c.variable(loop.Key) && c.isIndex(id)
	}
	return slices.ContainsFunc(c.repeated[loop], func(call *ast.CallExpr) bool {
		return c.summaries.ofCall(call).Effect.On != "" && c.comesFrom(call, namesItem)
	})
}

// runsInOneTurn reports whether a call is under a condition that may pick a single
// turn: a case, a test for equality, or a flag that the loop sets.
func (c loopCheck) runsInOneTurn(loop ast.Stmt, call *ast.CallExpr) bool {
	for child, parent := range c.ancestorsIn(loop, call) {
		switch n := parent.(type) {
		case *ast.CaseClause, *ast.CommClause:
			return true
		case *ast.IfStmt:
			if (child == n.Body || child == n.Else) && c.picksATurn(loop, n.Cond, child == n.Body) {
				return true
			}
		}
		before, _ := c.siblings(child)
		if slices.ContainsFunc(before, func(s ast.Stmt) bool {
			skip, ok := s.(*ast.IfStmt)
			return ok && isContinue(exitOf(skip.Body)) && c.picksATurn(loop, skip.Cond, false)
		}) {
			return true
		}
	}
	return false
}

func (c loopCheck) picksATurn(loop ast.Stmt, condition ast.Expr, holds bool) bool {
	writes := c.accesses.writesIn(loop)
	return slices.ContainsFunc(splitTest(condition, holds), func(t test) bool {
		e := t.equality()
		if e != nil && !c.isNil(e.Y) {
			return true
		}
		return slices.ContainsFunc(c.accesses.readsIn(t.expr), func(r read) bool {
			return !encloses(loop, r.v) && !isError(r.v.Type()) && slices.ContainsFunc(writes, func(w write) bool { return w.overlaps(r.place) })
		})
	})
}
