package lint

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// pathCheck reports a value that may differ on a resume, and that decides which steps are taken.
type pathCheck struct{ *replay }

func (r pathCheck) run() {
	for node := range within[ast.Node](r.fn.body) {
		call, isCall := node.(*ast.CallExpr)
		if isCall {
			r.checkArguments(call)
		}
		conditions := conditionsIn(node)
		if len(conditions) == 0 || !r.decidesSteps(node) {
			continue
		}
		for _, condition := range conditions {
			t := newTracer(r.summaries, r.fn.outermost())
			t.traceCondition(condition)
			r.reportPath(condition, append(t.sources, r.settingsInFields(condition)...))
		}
	}
}

// settingsInFields returns the settings that an expression reads through its method's receiver, as s.dryRun does.
// The tracer does not follow those, since the receiver is built where the handler is registered.
func (r pathCheck) settingsInFields(e ast.Expr) []source {
	t := newTracer(r.summaries, r.fn.outermost())
	for field := range within[*ast.SelectorExpr](e) {
		owner, _ := r.base(field)
		if owner == nil || owner.Kind() != types.RecvVar {
			continue
		}
		_, isPlainValue := r.info.TypeOf(field).Underlying().(*types.Basic)
		if isPlainValue {
			t.traceVariable(r.variable(field), "")
		}
	}
	return slices.DeleteFunc(t.sources, func(s source) bool { return s.Outside != setting })
}

// checkArguments checks the items of an Each, and the name of a step.
func (r pathCheck) checkArguments(call *ast.CallExpr) {
	t := newTracer(r.summaries, r.fn.outermost())
	if frameworkRoles[r.calleeName(call)] == asItem && len(call.Args) > 1 {
		t.trace(call.Args[1], 0, "")
		r.reportPath(call.Args[1], t.sources)
		return
	}
	for _, key := range r.summaries.ofCall(call).Keys {
		if key.Name {
			t.traceArgument(call, key)
		}
	}
	// A name from a clock or a random source is wrong in any handler, and has a check of its own.
	r.reportPath(call.Fun, slices.DeleteFunc(t.sources, func(s source) bool { return s.Outside == "" && !s.OnResume }))
}

func (r pathCheck) reportPath(at ast.Node, sources []source) {
	for _, s := range sources {
		if s.Call == "" || s.Outside == network || s.Outside == process {
			continue // It is a parameter, or an effect, which is reported where it happens.
		}
		from := brief(s.Call)
		if s.Outside != "" {
			from = s.Outside + " (" + from + ")"
		}
		advice := "Read it in a onceward.Step, and decide by the step's result"
		if s.Call == "time.Until" {
			advice += ". A Sleep needs no test, since one whose time has passed returns at once"
		}
		r.warn(at, unstablePath, "%s decides which steps are taken, but may give another answer when the workflow resumes, "+
			"which then skips steps or takes others as well. %s", from, advice)
		return
	}
}

// decidesSteps reports whether a statement has a step in a branch, or can jump past one.
func (r pathCheck) decidesSteps(choice ast.Node) bool {
	for _, branch := range branchesOf(choice) {
		for node := range within[ast.Node](branch) {
			switch n := node.(type) {
			case *ast.CallExpr:
				if r.summaries.takesStep(n) {
					return true
				}
			case *ast.ReturnStmt:
				if !r.asksForRetry(n) && r.stepFollows(choice, r.fn.body) {
					return true
				}
			case *ast.BranchStmt:
				left := r.leftBy(n)
				if left != nil && !encloses(choice, left) && r.stepFollows(choice, left) {
					return true
				}
			}
		}
	}
	return false
}

// stepFollows reports whether a step in a scope can come after a statement: below it, or in the next turn of a loop.
func (r pathCheck) stepFollows(stmt, scope ast.Node) bool {
	from := stmt.End()
	for _, parent := range r.ancestorsIn(scope, stmt) {
		if isLoop(parent) {
			from = parent.Pos()
		}
	}
	return some(within[*ast.CallExpr](scope), func(call *ast.CallExpr) bool { return call.Pos() > from && r.summaries.takesStep(call) })
}

// leftBy returns the statement that a break or a continue applies to. For one with a label it returns the function's body.
func (r pathCheck) leftBy(jump *ast.BranchStmt) ast.Node {
	if jump.Label != nil {
		return r.fn.body
	}
	for _, parent := range r.ancestors(jump) {
		switch parent.(type) {
		case *ast.ForStmt, *ast.RangeStmt:
			return parent
		case *ast.SwitchStmt, *ast.TypeSwitchStmt, *ast.SelectStmt:
			if jump.Tok != token.CONTINUE {
				return parent
			}
		}
	}
	return nil
}

// asksForRetry reports whether a return gives a plain error. That decides nothing, since the workflow is only tried again.
func (r pathCheck) asksForRetry(ret *ast.ReturnStmt) bool {
	if len(ret.Results) == 0 {
		return false
	}
	err := ret.Results[len(ret.Results)-1]
	if !isError(r.info.TypeOf(err)) {
		return false
	}
	return !r.comesFrom(err, func(node ast.Node) bool {
		call, isCall := node.(*ast.CallExpr)
		if !isCall || r.inLiteralWithout(call, ret) {
			return false
		}
		return r.isCallOf(call, "onceward.Reject") || r.summaries.ofCall(call).Restarts
	})
}
