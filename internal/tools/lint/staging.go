package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// staging says what the code that has a Tx gives its commit to store.
type staging struct {
	*index
	summaries *summariser
	accesses  accesses
}

func newStaging(summaries *summariser) staging {
	return staging{summaries.index, summaries, newAccesses(summaries)}
}

// closure is a function that a commit runs. It may run several times, and for a
// duplicate no run of it is stored, so the variables that it captures can hold
// values that were never committed.
type closure struct {
	fn     *function
	writes []write
}

// captures reports whether a write lasts from one run of the closure to the next.
func (c closure) captures(w write) bool {
	return !c.fn.declares(w.v) || w.v == c.fn.sig.Recv() && isReference(w.v.Type())
}

func (st staging) newClosure(fn *function) closure { return closure{fn, st.accesses.writesIn(fn.body)} }

// closuresOf returns the closures that a call commits, if their bodies are in this package.
func (st staging) closuresOf(call *ast.CallExpr) (all []closure) {
	for _, callback := range st.callbacks(call) {
		for _, fn := range st.local(callback) {
			if fn.takes(txType) && st.summaries.ofCall(call).Commits {
				all = append(all, st.newClosure(fn))
			}
		}
	}
	return all
}

// isStaging reports whether a node is a call that may give the commit something to store.
func (st staging) isStaging(node ast.Node) bool {
	call, ok := node.(*ast.CallExpr)
	return ok && st.passes(call, txType) && !st.summaries.ofCall(call).OnlyReads
}

func (st staging) stages(top ast.Node) bool { return some(anywhere[ast.Node](top), st.isStaging) }

// changes reports whether a node is sure to stage something. A loop that stages for some of its items counts.
func (st staging) changes(node ast.Node) bool {
	call, ok := node.(*ast.CallExpr)
	if !ok {
		return isLoop(node) && st.stages(node)
	}
	if !st.isStaging(call) {
		return false
	}
	// A row that is put back as it was read is no change, whether by onceward.Update, a helper like it, or Put.
	for _, callback := range st.callbacks(call) {
		fns := st.local(callback)
		if len(fns) == 1 && fns[0].sig.Params().Len() == 1 {
			return st.neverSucceedsWithout(fns[0], st.edits(fns[0].sig.Params().At(0)))
		}
	}
	if st.isCallOf(call, txType+".Put") {
		top := st.declarationOf(call)
		row := st.placeOf(call.Args[len(call.Args)-1]).v
		if slices.ContainsFunc(st.accesses.writesIn(top), func(w write) bool { return w.v == row && st.isCallOf(w.at, txType+".Get") }) {
			return st.alwaysFollows(top, call, st.edits(row))
		}
	}
	does := st.summaries.ofCall(call)
	return does.Opaque || does.Changes
}

// edits matches the nodes that change a row, other than by reading into it.
func (st staging) edits(row *types.Var) func(ast.Node) bool {
	return func(node ast.Node) bool {
		return !st.isCallOf(node, txType+".Get") && slices.ContainsFunc(st.accesses.writesAt(node), func(w write) bool { return w.v == row })
	}
}

// finishes reports whether a node is a call that ends the job whenever it succeeds.
func (st staging) finishes(node ast.Node) bool {
	call, ok := node.(*ast.CallExpr)
	return ok && (st.calleeName(call) == "onceward.Job.Finish" || st.summaries.ofCall(call).Finishes)
}

// successes returns the return statements of a function that may report no error.
func (st staging) successes(fn *function) (all []*ast.ReturnStmt) {
	for ret := range within[*ast.ReturnStmt](fn.body) {
		if len(ret.Results) == 0 {
			all = append(all, ret)
			continue
		}
		err := ret.Results[len(ret.Results)-1]
		if st.isNil(err) || st.stages(err) || ret == exitOf(fn.body) {
			all = append(all, ret)
		}
	}
	return all
}

// neverSucceedsWithout reports whether a function runs something that matches on every path to success.
func (st staging) neverSucceedsWithout(fn *function, match func(ast.Node) bool) bool {
	return st.alwaysRuns(fn.body, match) && every(st.successes(fn), func(ret *ast.ReturnStmt) bool {
		return st.alwaysFollows(fn.body, ret, match) || st.alwaysRuns(ret, match)
	})
}
