package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// forgottenCheck reports a variable that a step's closure sets, and that code outside the closure uses.
type forgottenCheck struct{ *replay }

func (r forgottenCheck) run(step *ast.CallExpr) {
	for _, closure := range r.summaries.stepClosures(step) {
		var reported []*types.Var
		for _, w := range r.setBy(closure) {
			if w.v == nil || slices.Contains(reported, w.v) || !r.isUsedOutside(w, step) {
				continue
			}
			reported = append(reported, w.v)
			r.warn(w.at, capturedVariable, "%s is set in a step's closure, which does not run again when the workflow resumes, "+
				"so the value is lost at the next wait. Return it as the step's result, which for a commit takes onceward.CommitResult", w.place)
		}
	}
}

// setBy returns the writes of a step's closure to the variables of the code around it.
func (r forgottenCheck) setBy(closure ast.Expr) (all []write) {
	value := r.resolve(closure)
	method, isMethod := value.(*ast.SelectorExpr)
	if isMethod {
		does, _ := r.summaries.ofValue(method)
		for _, out := range does.Outputs {
			if out.Param < 0 {
				all = append(all, r.writeThrough(method.X, out.Path, method))
			}
		}
	}
	for _, fn := range r.local(closure) {
		all = append(all, r.setByBody(fn, value)...)
	}
	return all
}

// setByBody is setBy for one function that the closure, given as value, may be.
func (r forgottenCheck) setByBody(fn *function, value ast.Expr) (all []write) {
	for _, w := range append(r.accesses.writesIn(fn.body), r.addressesGiven(fn)...) {
		switch {
		case fn.declares(w.v), isGlobal(w.v), r.returnsError(fn, w.v):
		case encloses(r.fn.outermost().node, w.v):
			all = append(all, w, r.throughPointer(w))
		default:
			all = append(all, r.throughFactory(w, value))
		}
	}
	// State behind a lock that the workflow did not make, such as a cache, belongs to the process.
	locks := r.takesLock(fn.body)
	return slices.DeleteFunc(all, func(w write) bool { return w.v != nil && locks && !r.isMadeOnEachRun(w.v) })
}

// isMadeOnEachRun reports whether v is a local variable of the workflow's own code.
func (r forgottenCheck) isMadeOnEachRun(v *types.Var) bool {
	for fn := r.fn; fn != nil; fn = fn.parent {
		if fn.declares(v) {
			isLocal := v.Kind() == types.LocalVar || v.Kind() == types.ResultVar
			return isLocal && r.summaries.summarise(fn).Step
		}
	}
	return false
}

// writeThrough returns a write to the field at a path of what a pointer points to.
func (r forgottenCheck) writeThrough(pointer ast.Expr, path string, at ast.Node) write {
	target := r.placeOf(pointer)
	target.path += path
	return write{place: target, at: at}
}

// throughPointer turns a write through p, where p := &x, into a write to x. For any other it returns no place.
func (r forgottenCheck) throughPointer(w write) write {
	for _, def := range r.definitions[w.v] {
		if def.path == "" && withoutAddress(def.value) != def.value {
			return r.writeThrough(def.value, w.path, w.at)
		}
	}
	return write{}
}

// throughFactory turns a write by the closure that load(&x) returns into a write to x. For any other it returns no place.
func (r forgottenCheck) throughFactory(w write, closure ast.Expr) write {
	call, isCall := closure.(*ast.CallExpr)
	if !isCall || r.declared[r.callee(call)] == nil || !isShared(w.v.Type()) {
		return write{}
	}
	param, isParam := r.declared[r.callee(call)].paramIndex(w.v)
	args := r.arguments(call, param)
	if !isParam || len(args) == 0 {
		return write{}
	}
	return r.writeThrough(args[0], w.path, call)
}

// addressesGiven finds the variables that nothing gives a value, and whose address
// a closure gives to a library. The library can only be there to fill them.
func (r forgottenCheck) addressesGiven(closure *function) (all []write) {
	for call := range anywhere[*ast.CallExpr](closure.body) {
		if r.passes(call, txType) || !r.summaries.ofCall(call).Opaque {
			continue
		}
		for _, arg := range call.Args {
			target := r.placeOf(arg)
			if withoutAddress(arg) == arg || target.v == nil || target.v.Kind() != types.LocalVar {
				continue
			}
			if !slices.ContainsFunc(r.accesses.writesIn(r.declarationOf(call)), func(w write) bool { return w.v == target.v }) {
				all = append(all, write{place: target, at: call})
			}
		}
	}
	return all
}

// returnsError reports whether v is an error that the closure returns, so that the step's own error carries it.
func (r forgottenCheck) returnsError(closure *function, v *types.Var) bool {
	return isError(v.Type()) && some(within[*ast.ReturnStmt](closure.body), func(ret *ast.ReturnStmt) bool { return r.mentions(ret, v) })
}

// isUsedOutside reports whether anything depends on what a step's closure has written.
func (r forgottenCheck) isUsedOutside(w write, step *ast.CallExpr) bool {
	top := r.fn.outermost()
	if w.v.Kind() == types.ParamVar && isShared(w.v.Type()) && !w.adds && w.goesThrough() {
		return true // The caller passed it in to have it filled.
	}
	if w.v.Kind() == types.RecvVar && isShared(w.v.Type()) && r.otherMethodUses(w) {
		return true
	}
	for _, use := range r.accesses.readsIn(top.body) {
		if use.overlaps(w.place) && r.canSee(use.id, w, step) && r.weights.weigh(use.id) == decisive && !r.onlyIfChanged(use.id) {
			return true
		}
	}
	return w.v.Kind() == types.ResultVar && some(anywhere[*ast.ReturnStmt](top.body), func(ret *ast.ReturnStmt) bool {
		return len(ret.Results) == 0 && r.canSee(ret, w, step)
	})
}

// otherMethodUses reports whether another method that takes steps depends on a field of the receiver.
func (r forgottenCheck) otherMethodUses(w write) bool {
	for _, method := range r.declared {
		receiver := method.sig.Recv()
		if receiver == nil || receiver == w.v || typeName(receiver.Type()) != typeName(w.v.Type()) || !r.summaries.summarise(method).Step {
			continue
		}
		field := place{receiver, w.path}
		if slices.ContainsFunc(r.accesses.readsIn(method.body), func(use read) bool { return field.contains(use.place) && r.weights.weigh(use.id) == decisive }) {
			return true
		}
	}
	return false
}

// canSee reports whether a use outside a step's closure can see what the closure wrote.
func (r forgottenCheck) canSee(use ast.Node, w write, step *ast.CallExpr) bool {
	inClosure := func(node ast.Node) bool {
		return slices.ContainsFunc(r.summaries.stepClosures(step), func(closure ast.Expr) bool { return encloses(r.resolve(closure), node) })
	}
	if inClosure(use) || !r.mayRunAfter(use, step, w.v) || r.onlyNamesMethod(use, w) {
		return false
	}
	overwrites := func(node ast.Node) bool {
		between := node.End() >= step.End() || use.Pos() < step.Pos() && r.inSameTurn(node, use)
		return between && !inClosure(node) && slices.ContainsFunc(r.accesses.writesAt(node), func(other write) bool { return other.resets(w.place) })
	}
	return !r.alwaysFollows(r.fn.outermost().body, use, overwrites)
}

// onlyNamesMethod reports whether a use is the s of s.method, where a field of s was written and the method does not read it.
func (r forgottenCheck) onlyNamesMethod(use ast.Node, w write) bool {
	selector, isSelector := r.parents[use].(*ast.SelectorExpr)
	if !isSelector || w.path == "" {
		return false
	}
	method, isMethod := r.object(selector).(*types.Func)
	if !isMethod || r.declared[method.Origin()] == nil {
		return false
	}
	fn := r.declared[method.Origin()]
	field := place{fn.sig.Recv(), w.path}
	return !slices.ContainsFunc(r.accesses.readsIn(fn.body), func(inner read) bool { return inner.overlaps(field) })
}

// inSameTurn reports whether a node is in the innermost loop or literal around a use.
func (r forgottenCheck) inSameTurn(node, use ast.Node) bool {
	for _, parent := range r.ancestors(use) {
		_, isLiteral := parent.(*ast.FuncLit)
		if isLiteral || isLoop(parent) {
			return encloses(parent, node)
		}
	}
	return false
}

// mayRunAfter reports whether a use of v can run after a step: it is written below it,
// is in a loop with it that v outlives, or is in a function that is run later.
func (r forgottenCheck) mayRunAfter(use ast.Node, step *ast.CallExpr, v *types.Var) bool {
	if use.Pos() > step.End() {
		return true
	}
	for child, parent := range r.ancestors(use) {
		if isLoop(parent) && encloses(parent, step) && !encloses(parent, v) {
			return true
		}
		_, isLiteral := child.(*ast.FuncLit)
		if !isLiteral || encloses(child, step) {
			continue
		}
		if r.isCallOf(parent, "onceward.Undo") {
			return true
		}
		for id := range anywhere[*ast.Ident](r.fn.outermost().body) {
			if id.Pos() > step.End() && r.resolve(id) == child {
				return true
			}
		}
	}
	return false
}
