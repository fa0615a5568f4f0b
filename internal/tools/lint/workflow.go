package lint

import (
	"go/ast"
	"slices"
)

// workflowCalls summarises the calls that only a workflow makes.
var workflowCalls = map[string]summary{
	"onceward.Step":         {Step: true, Effect: effect{elsewhere, "onceward.Step"}, Keys: nameAt(1), Names: stepNamed},
	"onceward.Sleep":        {Step: true, Fails: true, Keys: nameAt(1), Names: stepNamed},
	"onceward.AwaitFirst":   {Step: true, Fails: true, Keys: nameAt(1), Names: stepNamed},
	"onceward.Signal.Await": {Step: true, Fails: true, Keys: nameAt(1), Names: stepNamed},
	"onceward.Undo":         {Keys: nameAt(1), Names: stepNamed},
}

var stepNamed = []namedBy{{stepName, []int{1}}}

func nameAt(param int) []source { return []source{{Param: param, Name: true}} }

// isWorkflow reports whether a function has the shape of a workflow's handler, or takes a step that only a workflow can.
func (p *program) isWorkflow(fn *function) bool {
	return fn.takes("onceward.Job") && fn.takes(contextType) && fn.sig.Params().Len() == 2 && fn.sig.Results().Len() == 2 && fn.role&asHandler != 0 ||
		some(within[*ast.CallExpr](fn.body), func(call *ast.CallExpr) bool { return workflowCalls[p.calleeName(call)].Names != nil })
}

// inWorkflow reports whether a function is a workflow, is written in one, or is used only by them.
// There an error after a commit is the way to retry a later step, or to have the commit undone.
func (p *program) inWorkflow(fn *function, seen []*function) bool {
	switch {
	case slices.Contains(seen, fn):
		return false
	case p.isWorkflow(fn):
		return true
	case fn.parent != nil:
		return p.inWorkflow(fn.parent, append(seen, fn))
	}
	return len(fn.users) > 0 && every(fn.users, func(user *function) bool { return p.inWorkflow(user, append(seen, fn)) })
}

// checkWorkflow reports what a workflow would repeat, or forget, when its handler runs again.
func (p *program) checkWorkflow(fn *function) {
	isBranch := p.isWorkflow(fn) || fn.role&asItem != 0 && fn.parent != nil && p.isWorkflow(fn.parent)
	if !isBranch || fn.role&(asEffect|asClosure|asTailStep) != 0 {
		return
	}
	for call := range within[*ast.CallExpr](fn.body) {
		name := p.calleeName(call)
		if does := p.ofCall(call); does.Effect.On != "" && !does.Step && frameworkRoles[name] == 0 && !p.passes(call, tailType) {
			p.report(call, effectOutsideStep, nil, "%s reaches %s outside a step, so it happens again each time that the workflow resumes. "+
				"Move it into onceward.Step", label(call), does.Effect.On)
		}
		if name == "onceward.Step" || name == "onceward.Once" {
			p.checkForgotten(call)
		}
	}
}

// checkForgotten reports a variable that a step's closure sets, and that the workflow uses after the step.
func (p *program) checkForgotten(step *ast.CallExpr) {
	literal, ok := step.Args[len(step.Args)-1].(*ast.FuncLit)
	if !ok {
		return
	}
	for _, w := range p.writesIn(literal.Body) {
		if !encloses(literal, w.v) && !isError(w.v.Type()) && !isGlobal(w.v) && slices.ContainsFunc(p.readsIn(p.declarationOf(step)), func(r read) bool {
			return r.overlaps(w.place) && r.id.Pos() > step.End() && p.weigh(r.id) == decisive
		}) {
			p.report(w.at, capturedVariable, nil, "%s is set in a step's closure, which does not run again when the workflow resumes, "+
				"so the value is lost at the next wait. Return it as the step's result", w.place)
		}
	}
}
