package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// startCheck reports a Start that does nothing after a workflow's first Restart, because its key is taken.
type startCheck struct {
	*index
	summaries *summariser
	accesses  accesses
	names     namer
	findings  *findings
}

// rounds follows a workflow that restarts, to find what is the same in each of its rounds.
type rounds struct {
	startCheck
	restarts []*ast.CallExpr
	same     map[*types.Var]bool // the parameters that the helpers being followed are always given the same value for
}

func (c startCheck) run(workflow *function) {
	if !c.summaries.summarise(workflow).Restarts {
		return
	}
	r := rounds{startCheck: c, same: map[*types.Var]bool{}}
	for call := range anywhere[*ast.CallExpr](workflow.body) {
		if c.summaries.ofCall(call).Restarts {
			r.restarts = append(r.restarts, call)
		}
	}
	r.follow(workflow, nil)
}

// follow checks the calls that a function makes in every round.
func (r rounds) follow(fn *function, callers []*function) {
	if slices.Contains(callers, fn) {
		return
	}
	for call := range within[*ast.CallExpr](fn.body) {
		if !every(slices.Concat(r.conditionsOf(fn.body, call)...), r.isSame) {
			continue
		}
		if r.isCallOf(call, "onceward.JobType.Start", "onceward.Workflow.Start") && r.isDropped(call) && r.keepsKey(call) {
			r.findings.report(call.Fun, ignoredStart, "this key is the same after the Restart on line %d, and stays taken, so later rounds start nothing and nobody knows. "+
				"Run a child workflow with Call, put the round in the key, or act on what Start returns", r.line(r.restarts[0]))
		}
		if frameworkRoles[r.calleeName(call)] == asClosure && !every(r.arguments(call, 1), r.isSame) {
			continue // A key is free in another partition.
		}
		for _, helper := range r.local(call.Fun) {
			for i := range helper.sig.Params().Len() {
				r.same[helper.sig.Params().At(i)] = every(r.arguments(call, i), r.isSame)
			}
		}
		for _, next := range r.runs(call) {
			r.follow(next, append(callers, fn))
		}
	}
}

func (r rounds) isDropped(call *ast.CallExpr) bool {
	switch parent := r.parents[call].(type) {
	case *ast.ExprStmt:
		return true
	case *ast.AssignStmt:
		return types.ExprString(parent.Lhs[0]) == "_"
	}
	return false
}

// keepsKey reports whether a Start has the same key in every round, and no option that frees the key.
func (r rounds) keepsKey(start *ast.CallExpr) bool {
	onlyDelays := func(option ast.Expr) bool { return r.isCallOf(r.resolve(option), "onceward.At") }
	return len(start.Args) >= 3 && r.isSame(start.Args[1]) && every(start.Args[3:], onlyDelays)
}

// isSame reports whether an expression is known to have one value in all rounds.
func (r rounds) isSame(e ast.Expr) bool {
	if some(within[ast.Expr](e), r.names.canVary) || r.calls(e, "onceward.StableID") {
		return false
	}
	return every(r.accesses.readsIn(e), func(use read) bool {
		if typeName(use.v.Type()) == jobType {
			return r.survivesRestart(use.place)
		}
		defs := r.definitions[use.v]
		if use.v.Kind() == types.ParamVar {
			return r.same[use.v] && len(defs) == 0
		}
		return len(defs) == 1 && !defs[0].item && !r.isChanged(use.place) && !encloses(defs[0].value, use.id) && r.isSame(defs[0].value)
	})
}

// isChanged reports whether anything writes to a place, apart from its declaration.
func (r rounds) isChanged(at place) bool {
	for _, file := range r.files {
		if encloses(file, at.v) {
			return slices.ContainsFunc(r.accesses.writesIn(file), func(w write) bool { return w.overlaps(at) && !encloses(w.at, at.v) })
		}
	}
	return false
}

// survivesRestart reports whether a field of the job is the same in the next round.
func (r rounds) survivesRestart(field place) bool {
	if (place{field.v, ".ID"}).contains(field) || (place{field.v, ".Partition"}).contains(field) {
		return true
	}
	path, inData := cutPath(field.path, ".Data")
	return inData && every(r.restarts, func(restart *ast.CallExpr) bool {
		return r.isCallOf(restart, jobType+".Restart") && r.carries(restart.Args[0], path, field.path)
	})
}

// carries reports whether the field at a path of a value is the job's own field, unchanged.
func (r rounds) carries(value ast.Expr, path, jobField string) bool {
	given := r.fieldOf(value, path)
	if given != nil {
		return r.carries(given, "", jobField)
	}
	from := r.placeOf(value)
	from.path += path
	if from.v == nil || r.isChanged(from) {
		return false
	}
	if typeName(from.v.Type()) == jobType {
		return from.path == jobField
	}
	for _, def := range r.definitions[from.v] {
		if def.path == "" {
			return r.carries(def.value, from.path, jobField)
		}
	}
	return false
}
