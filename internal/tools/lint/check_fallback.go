package lint

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/cfg"
)

// fallbackCheck finds a step that is taken in place of a Step that may have happened.
//
// A Step that runs out of attempts may have reached its provider. The engine cannot tell a second
// payment from the next thing to do, but the source can: the second is taken only if the first has failed.
// A Once needs no check, because it strands when it is in doubt, and then no later step is taken.
type fallbackCheck struct{ *replay }

func (r fallbackCheck) run() {
	for first := range within[*ast.CallExpr](r.fn.body) {
		assignment, isAssigned := r.parents[first].(*ast.AssignStmt)
		if isAssigned && r.summaries.isKeyed(first) {
			r.checkAfter(first, assignment)
		}
	}
}

func (r fallbackCheck) checkAfter(first *ast.CallExpr, assignment *ast.AssignStmt) {
	err := r.variable(assignment.Lhs[len(assignment.Lhs)-1])
	if err == nil || !isError(err.Type()) {
		return
	}
	graph := cfg.New(r.fn.body, func(call *ast.CallExpr) bool { return !r.isCallOf(call, "panic") })
	anyway := aftermath{index: r.index, err: err}.calls(graph, assignment)
	for _, second := range (aftermath{index: r.index, err: err, inDoubt: true}).calls(graph, assignment) {
		if !slices.Contains(anyway, second) && r.standsIn(second, first) && !r.failsAfter(second) {
			r.warn(second.Fun, unsafeFallback, "this step is taken when the one on line %d has failed. If that one ran out of attempts it may have happened, "+
				"and this one has another key, so the provider would take both. Return an error that is onceward.ErrOutOfAttempts, "+
				"and fall back only on a definite refusal", r.line(first))
		}
	}
}

// standsIn reports whether the second step does the work of the first: it calls the same function, or gives the same result.
func (r fallbackCheck) standsIn(second, first *ast.CallExpr) bool {
	if !r.summaries.isKeyed(second) && !r.isCallOf(second, "onceward.Once") {
		return false
	}
	return r.workOf(first) == r.workOf(second) || r.usesResult(first) && r.usesResult(second) && types.Identical(r.results(first)[0], r.results(second)[0])
}

// workOf returns the function that does a step's work: the helper that takes the step, its closure, or the one call that the closure makes.
func (r fallbackCheck) workOf(step *ast.CallExpr) target {
	does := step.Fun
	if r.isCallOf(step, "onceward.Step", "onceward.Once") {
		does = step.Args[len(step.Args)-1]
	}
	literal, isLiteral := does.(*ast.FuncLit)
	if isLiteral && len(literal.Body.List) == 1 {
		for call := range within[*ast.CallExpr](literal.Body) {
			if r.callee(call) != nil && r.passes(call, contextType) {
				return target{r.declared[r.callee(call)], r.callee(call)}
			}
		}
	}
	targets := r.targets(does)
	if len(targets) == 0 {
		return target{}
	}
	return targets[0]
}

// usesResult reports whether a call has a result beside its error, which is not discarded.
func (r fallbackCheck) usesResult(call *ast.CallExpr) bool {
	assignment, isAssigned := r.parents[call].(*ast.AssignStmt)
	discarded := isAssigned && types.ExprString(assignment.Lhs[0]) == "_"
	return len(r.results(call)) > 1 && !discarded
}

// failsAfter reports whether the branch that takes a step goes on to return some other error. The step then only tells of the failure.
func (r fallbackCheck) failsAfter(step *ast.CallExpr) bool {
	assignment, isAssigned := r.parents[step].(*ast.AssignStmt)
	if !isAssigned {
		return false
	}
	own := r.variable(assignment.Lhs[len(assignment.Lhs)-1])
	for _, parent := range r.ancestorsIn(r.fn.body, step) {
		if statementsOf(parent) == nil {
			continue
		}
		exit, returns := exitOf(parent).(*ast.ReturnStmt)
		if !returns || len(exit.Results) == 0 {
			return false
		}
		last := exit.Results[len(exit.Results)-1]
		return !r.isNil(last) && (own == nil || !r.mentions(last, own))
	}
	return false
}

// aftermath follows a function on from a step that has succeeded, or that is in doubt.
//
// Where the source does not show which way a test of the step's error goes, it follows both
// after a success and neither after a doubt. So a call that only a doubt leads to is certain.
type aftermath struct {
	*index
	err     *types.Var
	inDoubt bool
}

// point is a place in the function's graph.
type point struct {
	block *cfg.Block
	node  int
	known bool // the variable still holds the step's error
}

// calls returns the calls that can follow the assignment of the step's error.
func (a aftermath) calls(graph *cfg.CFG, assignment ast.Node) (found []*ast.CallExpr) {
	var queue []point
	for _, block := range graph.Blocks {
		i := slices.Index(block.Nodes, assignment)
		if i >= 0 {
			queue = append(queue, point{block: block, node: i + 1, known: true})
		}
	}
	for i := 0; i < len(queue); i++ {
		at := queue[i]
		if at.node < len(at.block.Nodes) {
			found = slices.AppendSeq(found, within[*ast.CallExpr](at.block.Nodes[at.node]))
		}
		for _, next := range a.after(at) {
			if !slices.Contains(queue, next) {
				queue = append(queue, next)
			}
		}
	}
	return found
}

// after returns the points that can come straight after one.
func (a aftermath) after(at point) (next []point) {
	if at.node < len(at.block.Nodes) {
		value := a.valueGivenBy(at.block.Nodes[at.node])
		if value != nil && a.inDoubt && a.mentions(value, a.err) {
			return nil // The error has been wrapped or translated, so its tests can no longer be judged.
		}
		at.known = at.known && value == nil
		at.node++
		return []point{at}
	}
	blocks := at.block.Succs
	if at.known && len(blocks) == 2 && len(at.block.Nodes) > 0 {
		blocks = a.chosen(at.block)
	}
	for _, block := range blocks {
		next = append(next, point{block: block, known: at.known})
	}
	return next
}

// valueGivenBy returns what a node assigns to the error's variable, or nil.
func (a aftermath) valueGivenBy(node ast.Node) ast.Expr {
	for _, def := range a.definitions[a.err] {
		if a.parents[def.value] == node {
			return def.value
		}
	}
	return nil
}

// chosen returns the successors of a block that ends in a choice.
func (a aftermath) chosen(block *cfg.Block) (blocks []*cfg.Block) {
	condition, isCondition := block.Nodes[len(block.Nodes)-1].(ast.Expr)
	if !isCondition {
		return block.Succs
	}
	clause, isCase := a.parents[condition].(*ast.CaseClause)
	if isCase {
		choice, isSwitch := a.parents[a.parents[clause]].(*ast.SwitchStmt)
		if isSwitch && choice.Tag != nil {
			condition = &ast.BinaryExpr{X: choice.Tag, Op: token.EQL, Y: condition}
		}
	}
	if a.canBe(condition, true) {
		blocks = append(blocks, block.Succs[0])
	}
	if a.canBe(condition, false) {
		blocks = append(blocks, block.Succs[1])
	}
	return blocks
}

// canBe reports whether the path on which a condition has a value is to be followed.
func (a aftermath) canBe(condition ast.Expr, value bool) bool {
	switch e := ast.Unparen(condition).(type) {
	case *ast.UnaryExpr:
		return a.canBe(e.X, !value)
	case *ast.BinaryExpr:
		switch {
		case e.Op == token.LAND && value, e.Op == token.LOR && !value:
			return a.canBe(e.X, value) && a.canBe(e.Y, value)
		case e.Op == token.LAND, e.Op == token.LOR:
			return a.canBe(e.X, value) || a.canBe(e.Y, value)
		case a.variable(e.X) == a.err && a.isNil(e.Y):
			return value == (a.inDoubt == (e.Op == token.NEQ))
		}
	case *ast.CallExpr:
		if a.isCallOf(e, "errors.Is") && len(e.Args) == 2 && a.variable(e.Args[0]) == a.err {
			target := a.variable(e.Args[1])
			outOfAttempts := isGlobal(target) && qualified(target) == "onceward.ErrOutOfAttempts"
			return value == (a.inDoubt && outOfAttempts)
		}
	}
	testsError := a.comesFrom(condition, func(node ast.Node) bool {
		id, isName := node.(*ast.Ident)
		return isName && a.variable(id) == a.err
	})
	return !testsError || !a.inDoubt
}
