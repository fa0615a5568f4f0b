package lint

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// nameKind is something that a name identifies, so that one name cannot serve for two of them.
type nameKind int

const (
	commitName     nameKind = iota
	onceName                // the name of a Once
	stepName                // the name of a Step, a Sleep, an Await or an Undo
	workflowCommit          // the name of a commit in a workflow, where its partition does not tell it from another
	rowKey                  // a StableID that is the key of a row
	providerKey             // a StableID that is a provider's idempotency key
	itemID                  // a StableID that is an item's own id
)

// naming is one use of a name, with the expressions that tell it from other uses.
type naming struct {
	kind  nameKind
	call  *ast.CallExpr
	parts []ast.Expr
}

// namedBy says that a function always uses a name that depends on only these parameters.
type namedBy struct {
	Kind   nameKind
	Params []int
}

// namer finds the names that steps and stable ids use, and says what they depend on.
type namer struct {
	*index
	summaries *summariser
	accesses  accesses
}

func newNamer(summaries *summariser) namer {
	return namer{summaries.index, summaries, newAccesses(summaries)}
}

// namings returns the names that a call uses, itself or in the literals that it is given to run.
func (nm namer) namings(call *ast.CallExpr) (all []naming) {
	does := nm.summaries.ofCall(call)
	name := nm.calleeName(call)
	for _, by := range does.Names {
		n := naming{kind: by.Kind, call: call}
		for _, param := range by.Params {
			n.parts = append(n.parts, nm.arguments(call, param)...)
		}
		all = append(all, n)
	}
	all = append(all, nm.stableIDNamings(call)...)
	if name == "onceward.Each" || name == "onceward.EachResult" || name == "onceward.Step" || name == "onceward.Undo" {
		return all // Each item, and each such closure, has names of its own.
	}
	var partition []ast.Expr // Rows of one key are different rows in different partitions.
	if frameworkRoles[name] == asClosure {
		partition = nm.arguments(call, 1)
	} else if !does.Opaque {
		partition = slices.DeleteFunc(slices.Clone(nm.operands(call)), func(e ast.Expr) bool { return isFunc(nm.info.TypeOf(e)) })
	}
	for _, e := range append(nm.callbacks(call), call.Fun) {
		literal, ok := e.(*ast.FuncLit)
		if ok {
			for _, n := range nm.certainNamings(literal.Body) {
				all = append(all, naming{n.kind, n.call, slices.Concat(n.parts, partition)})
			}
		}
	}
	return all
}

// certainNamings returns the names that a function's body uses outside any branch.
func (nm namer) certainNamings(body *ast.BlockStmt) (all []naming) {
	for call := range within[*ast.CallExpr](body) {
		if len(nm.conditionsOf(body, call)) == 0 {
			all = append(all, nm.namings(call)...)
		}
	}
	return all
}

// namesUsedBy returns the names that a function uses, in terms of its parameters.
func (nm namer) namesUsedBy(fn *function) (all []namedBy) {
	for _, n := range nm.certainNamings(fn.body) {
		outer, known := nm.inputs(fn.body, n.parts...)
		by := namedBy{Kind: n.kind}
		for _, v := range outer {
			param, ok := fn.paramIndex(v)
			known = known && (ok || isGlobal(v))
			if ok {
				by.Params = append(by.Params, param)
			}
		}
		if known && n.kind != itemID {
			all = append(all, by)
		}
	}
	return all
}

// stableIDNamings returns the StableIDs that a call uses as the identity of something.
// Any other use, such as a reference to the order that all lines belong to, may repeat.
func (nm namer) stableIDNamings(call *ast.CallExpr) (all []naming) {
	kind, ids := nm.identities(call)
	for _, id := range ids {
		if nm.comesFrom(id, func(node ast.Node) bool { return nm.isCallOf(node, "onceward.StableID") }) {
			all = append(all, naming{kind, call, []ast.Expr{id}})
		}
	}
	return all
}

// identities returns the values by which a call identifies an item, a row or a request.
func (nm namer) identities(call *ast.CallExpr) (nameKind, []ast.Expr) {
	switch {
	case nm.isCallOf(call, "onceward.StableID") && nm.identifiesItem(call):
		return itemID, []ast.Expr{call}
	case nm.isCallOf(call, txType+".Put") && len(call.Args) == 2 && !nm.readsRow(nm.declarationOf(call), call.Args[0]):
		return rowKey, call.Args[:1]
	}
	return providerKey, nm.providerKeys(call)
}

// readsRow reports whether there is a Tx.Get of a key under a node.
func (nm namer) readsRow(top ast.Node, key ast.Expr) bool {
	return some(anywhere[*ast.CallExpr](top), func(get *ast.CallExpr) bool {
		return nm.isCallOf(get, txType+".Get") && types.ExprString(get.Args[0]) == types.ExprString(key)
	})
}

// providerKeys returns what a call sends as an idempotency key: in a header, a parameter or a field that is named so.
func (nm namer) providerKeys(call *ast.CallExpr) (keys []ast.Expr) {
	isKey := func(name string) bool { return strings.Contains(strings.ToLower(name), "idempoten") }
	if nm.isCallOf(call, "net/http.Header.Set", "net/http.Header.Add") && len(call.Args) == 2 {
		header := nm.info.Types[call.Args[0]].Value
		if header != nil && isKey(header.String()) {
			return call.Args[1:]
		}
	}
	if nm.summaries.ofCall(call).Effect.On == "" {
		return nil
	}
	params := signature(nm.info.TypeOf(call.Fun)).Params()
	for i, arg := range call.Args {
		if i < params.Len() && (params.At(i).Name() == "key" || isKey(params.At(i).Name())) {
			keys = append(keys, arg)
		}
		for field := range within[*ast.KeyValueExpr](nm.resolve(arg)) {
			if isKey(types.ExprString(field.Key)) {
				keys = append(keys, field.Value)
			}
		}
	}
	return keys
}

// identifiesItem reports whether a value goes, unchanged, into a field named ID or into a list.
func (nm namer) identifiesItem(e ast.Expr) bool {
	switch parent := nm.parents[e].(type) {
	case *ast.KeyValueExpr:
		return parent.Key != e && types.ExprString(parent.Key) == "ID"
	case *ast.CallExpr:
		return nm.calleeName(parent) == "append" && nm.extendsList(parent)
	case *ast.AssignStmt:
		for _, w := range nm.accesses.writesAt(parent) {
			switch {
			case w.value != e:
			case w.path == ".ID", w.element && w.path == "":
				return true
			case parent.Tok == token.DEFINE:
				return slices.ContainsFunc(nm.accesses.readsIn(nm.parents[parent]), func(r read) bool { return r.v == w.v && nm.identifiesItem(r.id) })
			}
		}
	}
	return false
}

// extendsList reports whether a call of append adds one element to the list that it is assigned to.
func (nm namer) extendsList(call *ast.CallExpr) bool {
	return len(call.Args) == 2 && !call.Ellipsis.IsValid() && slices.ContainsFunc(nm.accesses.writesAt(nm.parents[call]), func(w write) bool { return w.adds })
}

// inputs returns the variables from outside a scope that the expressions are computed
// from. It reports false if they can also differ, for any other reason, from one run
// of the scope to the next.
func (nm namer) inputs(scope ast.Node, exprs ...ast.Expr) (outer []*types.Var, fixed bool) {
	writes := nm.accesses.writesIn(scope)
	var isFixed func(e ast.Expr) bool
	isFixed = func(e ast.Expr) bool {
		return !some(within[ast.Expr](e), nm.canVary) && every(nm.accesses.readsIn(e), func(r read) bool {
			own := slices.DeleteFunc(slices.Clone(writes), func(w write) bool { return !w.overlaps(r.place) })
			switch {
			case typeName(r.v.Type()) == contextType:
				return true
			case !encloses(scope, r.v):
				outer = append(outer, r.v)
				return len(own) == 0
			case len(own) != 1:
				return false
			}
			_, ranges := own[0].at.(*ast.RangeStmt)
			return !ranges && encloses(own[0].at, r.v) && isFixed(own[0].value)
		})
	}
	fixed = every(exprs, isFixed)
	return outer, fixed
}

// canVary reports whether an operation may give different results for the same operands.
func (nm namer) canVary(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncLit:
		return true
	case *ast.UnaryExpr:
		return e.Op == token.ARROW || e.Op == token.AND
	case *ast.CallExpr:
		fun := nm.info.Types[e.Fun]
		if fun.IsType() || fun.IsBuiltin() || nm.isCallOf(e, "onceward.StableID", "onceward.Renamed") {
			return false
		}
		callee := nm.callee(e)
		does := nm.summaries.ofCall(e)
		if callee == nil || len(nm.operands(e)) == 0 || nm.passes(e, contextType, txType) {
			return true
		}
		receiver := callee.Signature().Recv()
		stateful := receiver != nil && isReference(receiver.Type()) && !nm.is(nm.receiver(e), "net/http.Request")
		return stateful || slices.ContainsFunc(does.Returns, func(f flow) bool { return f.From.Call != "" && !f.From.OnResume })
	}
	return false
}
