package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// function is a declared function or a literal.
type function struct {
	node   ast.Node
	body   *ast.BlockStmt
	sig    *types.Signature
	parent *function   // the function that a literal is in
	users  []*function // the functions that mention a declared function
	role   role
}

// role is what the framework is told to run a function as.
type role int

const (
	asHandler role = 1 << iota
	asClosure
	asTailStep
	asItem          // the function of an Each
	asEffect        // the closure of a Once, a Step or an Undo
	asWorkflow      // the handler of a workflow
	withoutReceipts // a handler that is declared Converges or Unsafe
)

// takes reports whether the function has a parameter of one of the named types.
func (fn *function) takes(names ...string) bool { return takes(fn.sig, names...) }

// paramIndex returns the position of a parameter, which is -1 for the receiver.
func (fn *function) paramIndex(v *types.Var) (i int, ok bool) {
	i = slices.Index(slices.Collect(fn.sig.Params().Variables()), v)
	return i, i >= 0 || v == fn.sig.Recv()
}

// outermost returns the declared function that a literal is in.
func (fn *function) outermost() *function {
	if fn.parent == nil {
		return fn
	}
	return fn.parent.outermost()
}

// declares reports whether v is the function's receiver, parameter, result or local variable.
func (fn *function) declares(v *types.Var) bool { return encloses(fn.node, v) }

// declaresInBody reports whether v is one of the function's local variables.
func (fn *function) declaresInBody(v *types.Var) bool { return encloses(fn.body, v) }

// isEntry reports whether the framework calls the function to start an invocation.
func (fn *function) isEntry() bool {
	return fn.role&asHandler != 0 || fn.takes("onceward.Event", "onceward.Job")
}

// inHandler reports whether the function itself, or what it does, shows that it runs in an invocation.
func (fn *function) inHandler(does summary) bool {
	return fn.isEntry() || fn.role != 0 || fn.takes(txType, tailType) || does.Step
}

func (fn *function) isStepClosure() bool { return fn.role&(asEffect|asClosure|asTailStep) != 0 }

// inTail reports whether the whole function runs after a commit.
func (fn *function) inTail() bool { return fn.role&asTailStep != 0 || fn.takes(tailType) }

// reliesOnReceipts reports whether a redelivery must find the receipts of a function's commits.
// It need not in a tail step, or in a handler that is declared Converges or Unsafe.
func reliesOnReceipts(fn *function, seen []*function) bool {
	switch {
	case fn.role&(asTailStep|withoutReceipts) != 0, slices.Contains(seen, fn):
		return false
	case fn.role&asHandler != 0:
		return true
	case fn.parent != nil:
		return reliesOnReceipts(fn.parent, append(seen, fn))
	case len(fn.users) > 0:
		return slices.ContainsFunc(fn.users, func(user *function) bool { return reliesOnReceipts(user, append(seen, fn)) })
	}
	// Nothing here uses the function. If it takes only a context, it is taken for a tail step or a timer.
	return fn.sig.Params().Len() != 1 || !fn.takes(contextType)
}
