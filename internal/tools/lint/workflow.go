package lint

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"
)

// A workflow's handler runs again from the top on every resume, and so does all that it
// calls between steps. This file finds that code, and runs the checks that apply only there.

// hazard is a mistake that a function makes if it runs between a workflow's steps.
type hazard struct {
	Check   string
	Message string
}

// placedHazard is a hazard in the package that is being checked.
type placedHazard struct {
	hazard
	at ast.Node
}

// replay checks one function as code that runs between a workflow's steps.
type replay struct {
	*program
	fn      *function
	hazards []placedHazard
}

func (r *replay) warn(at ast.Node, check, format string, args ...any) {
	r.hazards = append(r.hazards, placedHazard{hazard{check, fmt.Sprintf(format, args...)}, at})
}

// checkWorkflows reports the hazards of the functions that a workflow runs. Those of
// the others go into their summaries, since a workflow in another package may run them.
func checkWorkflows(p *program) {
	hazards := map[*function][]placedHazard{}
	var workflows []*function
	for _, fn := range p.functions {
		hazards[fn] = hazardsOf(p, fn)
		if isWorkflow(fn) && !fn.isStepClosure() {
			workflows = append(workflows, fn)
			checkStarts(p, fn)
		}
		checkRegistrations(p, fn)
	}
	replayed := p.betweenSteps(workflows...)
	for _, fn := range replayed {
		for _, h := range hazards[fn] {
			p.report(h.at, h.Check, nil, "%s", h.Message)
		}
	}
	for _, fn := range p.functions {
		if fn.parent == nil && fn.summary.Step {
			fn.summary.Hazard = firstUnreported(p.betweenSteps(fn), replayed, hazards)
		}
	}
}

// firstUnreported returns the first hazard of some functions that loses work and has not been reported, or nil.
func firstUnreported(functions, reported []*function, hazards map[*function][]placedHazard) *hazard {
	for _, fn := range functions {
		for _, h := range hazards[fn] {
			if losesWork[h.Check] && !slices.Contains(reported, fn) {
				return &h.hazard
			}
		}
	}
	return nil
}

func hazardsOf(p *program, fn *function) []placedHazard {
	calls := slices.Collect(within[*ast.CallExpr](fn.body))
	if !slices.ContainsFunc(calls, p.takesStep) && fn.role&(asWorkflow|asItem) == 0 {
		return nil // What it does is judged where it is called.
	}
	r := &replay{program: p, fn: fn}
	for _, call := range calls {
		r.checkEffect(call)
		r.checkHelper(call)
		r.checkOutOfTurn(call)
		r.checkForgotten(call)
		r.checkResultType(call)
		r.checkUndo(call)
		r.checkContext(call)
	}
	r.checkPath()
	r.checkErrorTests()
	return r.hazards
}

// checkRegistrations checks what only the call of OnWorkflow shows: the result's type, and a handler from another package.
func checkRegistrations(p *program, fn *function) {
	for call := range within[*ast.CallExpr](fn.body) {
		if !p.isCallOf(call, onWorkflow) || len(call.Args) < 4 {
			continue
		}
		handler := call.Args[3]
		does, _ := p.ofValue(handler)
		if does.Hazard != nil && len(p.local(handler)) == 0 {
			p.report(handler, does.Hazard.Check, nil, "in %s, %s", types.ExprString(handler), does.Hazard.Message)
		}
		sig := signature(p.info.TypeOf(handler))
		if sig == nil {
			continue
		}
		flaw := storageFlaw(sig.Results().At(0).Type())
		if flaw != "" {
			p.report(handler, unstorableResult, nil, "this workflow's result would not survive storage, so the workflow is held: %s", flaw)
		}
	}
}

// summariseWorkflow records what a function shows of being part of a workflow.
func (p *program) summariseWorkflow(fn *function) {
	var closures []ast.Expr
	for call := range within[*ast.CallExpr](fn.body) {
		does := p.ofCall(call)
		fn.summary.Workflow = fn.summary.Workflow || does.Workflow
		fn.summary.Restarts = fn.summary.Restarts || does.Restarts
		closures = append(closures, p.stepClosures(call)...)
	}
	for i := range fn.sig.Params().Len() {
		param := fn.sig.Params().At(i)
		if isFunc(param.Type()) && slices.ContainsFunc(closures, func(e ast.Expr) bool { return p.mentions(p.resolve(e), param) }) {
			fn.summary.Closures = append(fn.summary.Closures, i)
		}
	}
}

// stepClosures returns the arguments that a call runs inside a step. They are not run again once the step has finished.
func (p *program) stepClosures(call *ast.CallExpr) (closures []ast.Expr) {
	does, _ := p.ofValue(call.Fun)
	for _, param := range does.Closures {
		closures = append(closures, p.arguments(call, param)...)
	}
	return closures
}

// takesStep reports whether a call adds to a workflow's journal.
func (p *program) takesStep(call *ast.CallExpr) bool {
	does := p.ofCall(call)
	return does.Step || does.Workflow
}

// betweenSteps returns some functions, and those of this package that they run outside any step.
func (p *program) betweenSteps(from ...*function) []*function {
	all := slices.Clone(from)
	for i := 0; i < len(all); i++ {
		for call := range within[*ast.CallExpr](all[i].body) {
			var inStep []*function
			for _, closure := range p.stepClosures(call) {
				inStep = append(inStep, p.local(closure)...)
			}
			for _, fn := range p.runs(call) {
				if !slices.Contains(inStep, fn) && fn.role&asTailStep == 0 && !slices.Contains(all, fn) {
					all = append(all, fn)
				}
			}
		}
	}
	return all
}

func (fn *function) isStepClosure() bool { return fn.role&(asEffect|asClosure|asTailStep) != 0 }

// isWorkflow reports whether a function is registered as a workflow, or does what only a workflow can.
func isWorkflow(fn *function) bool {
	return fn.role&asWorkflow != 0 || fn.summary.Workflow || fn.summary.Restarts
}

// inWorkflow reports whether a function is a workflow, is written in one, or is used only by them.
// There an error after a commit is the way to retry a later step, or to have the commit undone.
func (p *program) inWorkflow(fn *function, seen []*function) bool {
	if slices.Contains(seen, fn) {
		return false
	}
	p.summarise(fn)
	switch {
	case isWorkflow(fn):
		return true
	case fn.parent != nil:
		return p.inWorkflow(fn.parent, append(seen, fn))
	}
	return len(fn.users) > 0 && every(fn.users, func(user *function) bool { return p.inWorkflow(user, append(seen, fn)) })
}

// checkEffect reports an effect that every resume would repeat.
func (r *replay) checkEffect(call *ast.CallExpr) {
	does := r.ofCall(call)
	if does.Effect.On == "" || r.takesStep(call) || r.passes(call, tailType) || r.onlyIfChanged(call) {
		return
	}
	r.warn(call, effectOutsideStep, "%s reaches %s outside a step, so it happens again each time that the workflow resumes. "+
		"Move it into onceward.Step", label(call), does.Effect.On)
}

// onlyIfChanged reports whether a node runs only under "if tail.Changed()", which is false on a resume.
func (r *replay) onlyIfChanged(node ast.Node) bool {
	for child, parent := range r.ancestors(node) {
		branch, isIf := parent.(*ast.IfStmt)
		if !isIf || child != branch.Body {
			continue
		}
		for _, t := range splitTest(branch.Cond, true) {
			if t.holds && r.isCallOf(t.expr, tailType+".Changed") {
				return true
			}
		}
	}
	return false
}

// checkHelper passes on the hazard of a function in another package.
func (r *replay) checkHelper(call *ast.CallExpr) {
	does, _ := r.ofValue(call.Fun)
	if does.Hazard != nil && len(r.local(call.Fun)) == 0 {
		r.warn(call.Fun, does.Hazard.Check, "in %s, %s", label(call), does.Hazard.Message)
	}
}

// checkOutOfTurn reports a step that is deferred, or taken from a goroutine.
func (r *replay) checkOutOfTurn(call *ast.CallExpr) {
	if !r.takesStep(call) {
		return
	}
	_, isDeferred := r.parents[call].(*ast.DeferStmt)
	switch {
	case isDeferred:
		r.warn(r.parents[call], deferredStep, "a step is deferred, but a workflow that waits or is cancelled takes no further step, so it may never be taken. "+
			"Note it with onceward.Undo for a failure or a cancel, and take it at the handler's end for a success")
	case r.startsGoroutine(call):
		r.warn(call, stepInGoroutine, "a step is taken from a goroutine, but a workflow's steps have one order, so this one may be cut short and never undone. "+
			"Take steps side by side with onceward.Each")
	}
}

// startsGoroutine reports whether a call runs in a goroutine of its own, or is a library's way to start one.
func (r *replay) startsGoroutine(call *ast.CallExpr) bool {
	if _, isGo := r.parents[call].(*ast.GoStmt); isGo {
		return true
	}
	callee := r.callee(call)
	return callee != nil && r.ofObject(callee).Opaque && slices.Contains([]string{"Go", "TryGo", "AfterFunc"}, callee.Name())
}
