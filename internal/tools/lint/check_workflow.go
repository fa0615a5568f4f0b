package lint

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"
)

// workflowCheck finds the code that runs between a workflow's steps, and checks it. That is the
// handler, which runs again from the top on every resume, and all that it calls outside a step.
type workflowCheck struct {
	*index
	summaries *summariser
	accesses  accesses
	weights   weigher
	findings  *findings
}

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
	workflowCheck
	fn      *function
	hazards []placedHazard
}

func (r *replay) warn(at ast.Node, check, format string, args ...any) {
	r.hazards = append(r.hazards, placedHazard{hazard{check, fmt.Sprintf(format, args...)}, at})
}

// run reports the hazards of the functions that a workflow runs. Those of
// the others go into their summaries, since a workflow in another package may run them.
func (c workflowCheck) run() {
	hazards := map[*function][]placedHazard{}
	var workflows []*function
	for _, fn := range c.functions {
		hazards[fn] = c.hazardsOf(fn)
		if c.summaries.isWorkflow(fn) && !fn.isStepClosure() {
			workflows = append(workflows, fn)
		}
		c.checkRegistrations(fn)
	}
	replayed := c.betweenSteps(workflows...)
	for _, fn := range replayed {
		for _, h := range hazards[fn] {
			c.findings.report(h.at, h.Check, "%s", h.Message)
		}
	}
	for _, fn := range c.functions {
		if fn.parent == nil && c.summaries.summarise(fn).Step {
			c.summaries.noteHazard(fn, firstUnreported(c.betweenSteps(fn), replayed, hazards))
		}
	}
}

// firstUnreported returns the first hazard of some functions that loses work and has not been reported, or nil.
func firstUnreported(functions, reported []*function, hazards map[*function][]placedHazard) *hazard {
	for _, fn := range functions {
		for _, h := range hazards[fn] {
			if losesWork(h.Check) && !slices.Contains(reported, fn) {
				return &h.hazard
			}
		}
	}
	return nil
}

func (c workflowCheck) hazardsOf(fn *function) []placedHazard {
	calls := slices.Collect(within[*ast.CallExpr](fn.body))
	if !slices.ContainsFunc(calls, c.summaries.takesStep) && fn.role&(asWorkflow|asItem) == 0 {
		return nil // What it does is judged where it is called.
	}
	r := &replay{workflowCheck: c, fn: fn}
	for _, call := range calls {
		r.checkEffect(call)
		r.checkHelper(call)
		r.checkOutOfTurn(call)
		forgottenCheck{r}.run(call)
	}
	pathCheck{r}.run()
	fallbackCheck{r}.run()
	heldCheck{r}.run()
	return r.hazards
}

// checkRegistrations checks what only the call of OnWorkflow shows: the result's type, and a handler from another package.
func (c workflowCheck) checkRegistrations(fn *function) {
	for call := range within[*ast.CallExpr](fn.body) {
		if !c.isCallOf(call, onWorkflow) || len(call.Args) < 4 {
			continue
		}
		handler := call.Args[3]
		does, _ := c.summaries.ofValue(handler)
		if does.Hazard != nil && len(c.local(handler)) == 0 {
			c.findings.report(handler, does.Hazard.Check, "in %s, %s", types.ExprString(handler), does.Hazard.Message)
		}
		sig := signature(c.info.TypeOf(handler))
		if sig == nil {
			continue
		}
		flaw := storageFlaw(sig.Results().At(0).Type())
		if flaw != "" {
			c.findings.report(handler, unstorableResult, "this workflow's result would not survive storage, so the workflow is held: %s", flaw)
		}
	}
}

// betweenSteps returns some functions, and those of this package that they run outside any step.
func (c workflowCheck) betweenSteps(from ...*function) []*function {
	all := slices.Clone(from)
	for i := 0; i < len(all); i++ {
		for call := range within[*ast.CallExpr](all[i].body) {
			var inStep []*function
			for _, closure := range c.summaries.stepClosures(call) {
				inStep = append(inStep, c.local(closure)...)
			}
			for _, fn := range c.runs(call) {
				if !slices.Contains(inStep, fn) && fn.role&asTailStep == 0 && !slices.Contains(all, fn) {
					all = append(all, fn)
				}
			}
		}
	}
	return all
}

// checkEffect reports an effect that every resume would repeat.
func (r *replay) checkEffect(call *ast.CallExpr) {
	does := r.summaries.ofCall(call)
	if does.Effect.On == "" || r.summaries.takesStep(call) || r.passes(call, tailType) || r.onlyIfChanged(call) {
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
	does, _ := r.summaries.ofValue(call.Fun)
	if does.Hazard != nil && len(r.local(call.Fun)) == 0 {
		r.warn(call.Fun, does.Hazard.Check, "in %s, %s", label(call), does.Hazard.Message)
	}
}

// checkOutOfTurn reports a step that is deferred, or taken from a goroutine.
func (r *replay) checkOutOfTurn(call *ast.CallExpr) {
	if !r.summaries.takesStep(call) {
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
	_, isGo := r.parents[call].(*ast.GoStmt)
	if isGo {
		return true
	}
	callee := r.callee(call)
	return callee != nil && r.summaries.ofObject(callee).Opaque && slices.Contains([]string{"Go", "TryGo", "AfterFunc"}, callee.Name())
}
