package lint

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
)

// heldCheck finds the mistakes that lose nothing, because the engine holds the workflow when it meets them.
type heldCheck struct{ *replay }

func (r heldCheck) run() {
	for call := range within[*ast.CallExpr](r.fn.body) {
		r.checkResultType(call)
		r.checkUndo(call)
		r.checkContext(call)
	}
	r.checkErrorTests()
}

// storingCalls are the steps whose first result is stored.
var storingCalls = []string{"onceward.Step", "onceward.Once", "onceward.CommitResult", "onceward.Workflow.Call", "onceward.Signal.Await"}

// checkResultType reports a step whose result would be damaged by storage.
func (r heldCheck) checkResultType(call *ast.CallExpr) {
	var stored types.Type
	switch {
	case r.isCallOf(call, storingCalls...):
		stored = r.results(call)[0]
	case r.isCallOf(call, "onceward.Signal.Into"):
		stored = r.info.TypeOf(call.Args[0])
	default:
		return
	}
	flaw := storageFlaw(stored)
	if flaw != "" {
		r.warn(call.Fun, unstorableResult, "this step's result would not survive storage, so the workflow is held here: %s", flaw)
	}
}

// storageFlaw says why values of a type do not come back whole from JSON, and what to do. It is empty if they do.
// It is the rule of codec.Storable, for the compiler's types.
func storageFlaw(t types.Type) string { return flawIn(t, map[types.Type]bool{}) }

func flawIn(t types.Type, seen map[types.Type]bool) string {
	_, isParameter := types.Unalias(t).(*types.TypeParam)
	if isParameter || seen[t] || decodesItself(t) {
		return ""
	}
	seen[t] = true
	switch u := t.Underlying().(type) {
	case *types.Interface:
		if u.NumMethods() > 0 {
			return shortType(t) + " is an interface. Use a concrete type"
		}
	case *types.Chan, *types.Signature:
		return "JSON has no place for " + shortType(t) + ". Use a type with only the data that you need"
	case *types.Struct:
		return flawInFields(t, u, seen)
	case interface{ Elem() types.Type }:
		return flawIn(u.Elem(), seen)
	}
	return ""
}

func flawInFields(t types.Type, fields *types.Struct, seen map[types.Type]bool) string {
	for i := range fields.NumFields() {
		field := fields.Field(i)
		if reflect.StructTag(fields.Tag(i)).Get("json") == "-" || field.Name() == "_" || isEmpty(field.Type()) {
			continue
		}
		_, isStruct := field.Type().Underlying().(*types.Struct)
		promoted := field.Embedded() && isStruct
		if !field.Exported() && !promoted {
			return fmt.Sprintf(`the field %s of %s is not exported. Export it, tag it json:"-", or use a type with only the fields that you need`, field.Name(), shortType(t))
		}
		flaw := flawIn(field.Type(), seen)
		if flaw != "" {
			return flaw
		}
	}
	return ""
}

// isEmpty reports whether a type takes no space, as a marker such as struct{} does.
func isEmpty(t types.Type) bool {
	switch u := t.Underlying().(type) {
	case *types.Array:
		return u.Len() == 0
	case *types.Struct:
		return every(slices.Collect(u.Fields()), func(field *types.Var) bool { return isEmpty(field.Type()) })
	}
	return false
}

func decodesItself(t types.Type) bool {
	methods := types.NewMethodSet(types.NewPointer(t))
	return slices.ContainsFunc([]string{"UnmarshalJSON", "UnmarshalJSONFrom", "UnmarshalText"}, func(name string) bool { return methods.Lookup(nil, name) != nil })
}

func shortType(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

// checkErrorTests reports a test that a step's error cannot pass, because it is a copy from storage.
func (r heldCheck) checkErrorTests() {
	const never = "a step's error is a copy from storage, so %s never matches it. Use %s"
	for node := range within[ast.Node](r.fn.body) {
		switch n := node.(type) {
		case *ast.BinaryExpr:
			compares := n.Op == token.EQL || n.Op == token.NEQ
			if compares && !r.isNil(n.X) && !r.isNil(n.Y) && (r.isStepError(n.X) || r.isStepError(n.Y)) {
				r.warn(n, storedError, never, "==", "errors.Is")
			}
		case *ast.SwitchStmt:
			namesAnError := func(e ast.Expr) bool { return e != n.Tag && !r.isNil(e) }
			if n.Tag != nil && r.isStepError(n.Tag) && slices.ContainsFunc(conditionsIn(n), namesAnError) {
				r.warn(n.Tag, storedError, never, "a case", "errors.Is")
			}
		case *ast.TypeAssertExpr:
			if r.isStepError(n.X) {
				r.warn(n, storedError, never, "a type assertion", "errors.As with a concrete type")
			}
		case *ast.CallExpr:
			if r.asksForInterface(n) && r.isStepError(n.Args[0]) {
				r.warn(n, storedError, "a step's error is a copy from storage, with no methods of its own, so asking it for an interface holds the workflow. "+
					"Match its concrete type, or look at the error inside the step and return what you need")
			}
		}
	}
}

// asksForInterface reports whether a call is errors.As or errors.AsType, with an interface as its target.
func (r heldCheck) asksForInterface(call *ast.CallExpr) bool {
	switch {
	case r.isCallOf(call, "errors.AsType"):
		return types.IsInterface(r.results(call)[0])
	case r.isCallOf(call, "errors.As") && len(call.Args) == 2:
		target, isPointer := r.info.TypeOf(call.Args[1]).(*types.Pointer)
		return isPointer && types.IsInterface(target.Elem())
	}
	return false
}

// isStepError reports whether e is the error of one of the framework's steps.
func (r heldCheck) isStepError(e ast.Expr) bool {
	if !isError(r.info.TypeOf(e)) {
		return false
	}
	call := r.callBehind(e)
	return call != nil && frameworkCalls[r.calleeName(call)].Step
}

// checkUndo reports an Undo that is noted while the error of the step before it has not been looked at.
func (r heldCheck) checkUndo(undo *ast.CallExpr) {
	if !r.isCallOf(undo, "onceward.Undo") {
		return
	}
	var step *ast.CallExpr
	for call := range within[*ast.CallExpr](r.fn.body) {
		if call.End() < undo.Pos() && r.summaries.ofCall(call).Step {
			step = call
		}
	}
	assignment, isAssigned := r.parents[step].(*ast.AssignStmt)
	if !isAssigned || !encloses(r.parents[assignment], undo) {
		return
	}
	err := r.variable(assignment.Lhs[len(assignment.Lhs)-1])
	if err == nil || err.Name() == "_" || !isError(err.Type()) {
		return
	}
	checked := slices.ContainsFunc(r.accesses.readsIn(r.fn.body), func(use read) bool {
		return use.v == err && step.End() < use.id.Pos() && use.id.Pos() < undo.Pos()
	})
	if !checked {
		r.warn(undo.Fun, earlyUndo, "this Undo is noted even if the step on line %d has failed. It would then be given a zero value, so the workflow is held. "+
			"Check the step's error first", r.line(step))
	}
}

// checkContext reports a closure that has a context of its own, and takes a step with the one from outside.
func (r heldCheck) checkContext(step *ast.CallExpr) {
	if !r.summaries.takesStep(step) {
		return
	}
	for _, callback := range r.callbacks(step) {
		for _, closure := range r.local(callback) {
			if closure.role&(asEffect|asItem) != 0 {
				r.checkContextIn(closure)
			}
		}
	}
}

func (r heldCheck) checkContextIn(closure *function) {
	for call := range within[*ast.CallExpr](closure.body) {
		for _, arg := range call.Args {
			ctx := r.variable(arg)
			if ctx != nil && r.is(arg, contextType) && !ctx.IsField() && !closure.declares(ctx) && r.summaries.takesStep(call) {
				r.warn(arg, outerContext, "%s is given the context from outside this closure, which is in use for the step around it, so the workflow is held. "+
					"Pass the context that the closure is given", label(call))
			}
		}
	}
}
