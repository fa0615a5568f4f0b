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

const nameEachTurn = "Put the item's key in the name, or use onceward.Each"

var reusedInLoop = map[nameKind]string{
	commitName:     "commits under the same name, in the same partition, so the second turn fails and its work is never stored",
	onceName:       "runs a Once of the same name, so the second turn fails and its effect never happens",
	stepName:       "takes a step of the same name, so the workflow is held in the second turn",
	workflowCommit: "commits under the same name, which in a workflow means one step whatever the partition, so the workflow is held in the second turn",
	rowKey:         "puts a row under the same StableID, so each row overwrites the one before",
	providerKey:    "sends the same StableID as its idempotency key, so the provider drops every request but the first",
	itemID:         "gets the same StableID, so the items all have one id",
}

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

// checkLoops reports the names that are the same in each turn of a loop.
func (p *program) checkLoops() {
	for loop, calls := range p.repeated {
		if p.endsOnSuccess(loop) {
			continue
		}
		for _, call := range calls {
			for _, n := range p.namings(call) {
				if _, fixed := p.inputs(loop, n.parts...); fixed && !p.runsInOneTurn(loop, call) && p.needsOwnName(n, loop) {
					p.report(n.call.Fun, reusedName, nil, "every turn of the loop on line %d %s. %s", p.line(loop), reusedInLoop[n.kind], nameEachTurn)
				}
			}
		}
	}
}

// endsOnSuccess reports whether a loop may be a retry: its condition tests an error, or a flag that can stand for one.
func (p *program) endsOnSuccess(loop ast.Stmt) bool {
	retry, ok := loop.(*ast.ForStmt)
	return ok && slices.ContainsFunc(p.readsIn(retry.Cond), func(r read) bool {
		return isError(r.v.Type()) || slices.ContainsFunc(p.writesIn(retry.Body), func(w write) bool {
			comparison, _ := w.value.(*ast.BinaryExpr)
			return w.place == r.place && !w.adds && (p.info.Types[w.value].Value != nil || comparison != nil && p.isNil(comparison.Y))
		})
	})
}

// needsOwnName is false where one StableID for all turns can be what the code means.
func (p *program) needsOwnName(n naming, loop ast.Stmt) bool {
	switch n.kind {
	case workflowCommit:
		return p.inWorkflow(p.functionAround(loop), nil)
	case providerKey: // Retries of one request share a key, so the request must depend on the loop's item.
		items, ok := loop.(*ast.RangeStmt)
		return ok && slices.ContainsFunc(p.repeated[loop], func(call *ast.CallExpr) bool {
			return p.ofCall(call).Effect.On != "" && p.comesFrom(call, func(node ast.Node) bool {
				id, ok := node.(*ast.Ident)
				return ok && p.variable(id) != nil && (p.variable(id) == p.variable(items.Value) || items.Value == nil && p.variable(id) == p.variable(items.Key) && p.isIndex(id))
			})
		})
	case itemID: // The entries of one transfer, each in a partition of its own, may share an id.
		return !slices.ContainsFunc(p.repeated[loop], func(call *ast.CallExpr) bool { return p.ofCall(call).Commits })
	}
	return true
}

func (p *program) isIndex(e ast.Expr) bool {
	index, ok := p.parents[e].(*ast.IndexExpr)
	return ok && index.Index == e
}

// runsInOneTurn reports whether a call is under a condition that may pick a single
// turn: a case, a test for equality, or a flag that the loop sets.
func (p *program) runsInOneTurn(loop ast.Stmt, call *ast.CallExpr) bool {
	for child, parent := range p.ancestorsIn(loop, call) {
		switch n := parent.(type) {
		case *ast.CaseClause, *ast.CommClause:
			return true
		case *ast.IfStmt:
			if (child == n.Body || child == n.Else) && p.picksATurn(loop, n.Cond, child == n.Body) {
				return true
			}
		}
		before, _ := p.siblings(child)
		if slices.ContainsFunc(before, func(s ast.Stmt) bool {
			skip, ok := s.(*ast.IfStmt)
			return ok && isContinue(exitOf(skip.Body)) && p.picksATurn(loop, skip.Cond, false)
		}) {
			return true
		}
	}
	return false
}

func isContinue(s ast.Stmt) bool {
	branch, ok := s.(*ast.BranchStmt)
	return ok && branch.Tok == token.CONTINUE
}

func (p *program) picksATurn(loop ast.Stmt, condition ast.Expr, holds bool) bool {
	writes := p.writesIn(loop)
	return slices.ContainsFunc(splitTest(condition, holds), func(t test) bool {
		if e := t.equality(); e != nil && !p.isNil(e.Y) {
			return true
		}
		return slices.ContainsFunc(p.readsIn(t.expr), func(r read) bool {
			return !encloses(loop, r.v) && !isError(r.v.Type()) && slices.ContainsFunc(writes, func(w write) bool { return w.overlaps(r.place) })
		})
	})
}

// namings returns the names that a call uses, itself or in the literals that it is given to run.
func (p *program) namings(call *ast.CallExpr) (all []naming) {
	does, name := p.ofCall(call), p.calleeName(call)
	for _, by := range does.Names {
		n := naming{kind: by.Kind, call: call}
		for _, param := range by.Params {
			n.parts = append(n.parts, p.arguments(call, param)...)
		}
		all = append(all, n)
	}
	all = append(all, p.stableIDNamings(call)...)
	if name == "onceward.Each" || name == "onceward.EachResult" || name == "onceward.Step" || name == "onceward.Undo" {
		return all // Each item, and each such closure, has names of its own.
	}
	var partition []ast.Expr // Rows of one key are different rows in different partitions.
	if frameworkRoles[name] == asClosure {
		partition = p.arguments(call, 1)
	} else if !does.Opaque {
		partition = slices.DeleteFunc(slices.Clone(p.operands(call)), func(e ast.Expr) bool { return isFunc(p.info.TypeOf(e)) })
	}
	for _, e := range append(p.callbacks(call), call.Fun) {
		if literal, ok := e.(*ast.FuncLit); ok {
			for _, n := range p.certainNamings(literal.Body) {
				all = append(all, naming{n.kind, n.call, slices.Concat(n.parts, partition)})
			}
		}
	}
	return all
}

// certainNamings returns the names that a function's body uses outside any branch.
func (p *program) certainNamings(body *ast.BlockStmt) (all []naming) {
	for call := range within[*ast.CallExpr](body) {
		if len(p.conditionsOf(body, call)) == 0 {
			all = append(all, p.namings(call)...)
		}
	}
	return all
}

// summariseNames records the names that a function uses, in terms of its parameters.
func (p *program) summariseNames(fn *function) {
	for _, n := range p.certainNamings(fn.body) {
		outer, known := p.inputs(fn.body, n.parts...)
		by := namedBy{Kind: n.kind}
		for _, v := range outer {
			param, ok := fn.paramIndex(v)
			if known = known && (ok || isGlobal(v)); ok {
				by.Params = append(by.Params, param)
			}
		}
		if known && n.kind != itemID {
			fn.summary.Names = append(fn.summary.Names, by)
		}
	}
}

// stableIDNamings returns the StableIDs that a call uses as the identity of something.
// Any other use, such as a reference to the order that all lines belong to, may repeat.
func (p *program) stableIDNamings(call *ast.CallExpr) (all []naming) {
	add := func(kind nameKind, id ast.Expr) {
		if p.comesFrom(id, func(node ast.Node) bool { return p.isCallOf(node, "onceward.StableID") }) {
			all = append(all, naming{kind, call, []ast.Expr{id}})
		}
	}
	isKey := func(name string) bool { return strings.Contains(strings.ToLower(name), "idempoten") }
	switch name := p.calleeName(call); {
	case name == "onceward.StableID":
		if p.identifiesItem(call) {
			add(itemID, call)
		}
	case name == txType+".Put" && len(call.Args) == 2:
		rereads := some(anywhere[*ast.CallExpr](p.declarationOf(call)), func(get *ast.CallExpr) bool {
			return p.calleeName(get) == txType+".Get" && types.ExprString(get.Args[0]) == types.ExprString(call.Args[0])
		})
		if !rereads {
			add(rowKey, call.Args[0])
		}
	case (name == "net/http.Header.Set" || name == "net/http.Header.Add") && len(call.Args) == 2:
		if header := p.info.Types[call.Args[0]].Value; header != nil && isKey(header.String()) {
			add(providerKey, call.Args[1])
		}
	case p.ofCall(call).Effect.On != "":
		params := signature(p.info.TypeOf(call.Fun)).Params()
		for i, arg := range call.Args {
			if i < params.Len() && (params.At(i).Name() == "key" || isKey(params.At(i).Name())) {
				add(providerKey, arg)
			}
			for field := range within[*ast.KeyValueExpr](p.resolve(arg)) {
				if isKey(types.ExprString(field.Key)) {
					add(providerKey, field.Value)
				}
			}
		}
	}
	return all
}

// identifiesItem reports whether a value goes, unchanged, into a field named ID or into a list.
func (p *program) identifiesItem(e ast.Expr) bool {
	switch parent := p.parents[e].(type) {
	case *ast.KeyValueExpr:
		return parent.Key != e && types.ExprString(parent.Key) == "ID"
	case *ast.CallExpr:
		return p.calleeName(parent) == "append" && p.extendsList(parent)
	case *ast.AssignStmt:
		for _, w := range p.writesAt(parent) {
			switch {
			case w.value != e:
			case w.path == ".ID", w.element && w.path == "":
				return true
			case parent.Tok == token.DEFINE:
				return slices.ContainsFunc(p.readsIn(p.parents[parent]), func(r read) bool { return r.v == w.v && p.identifiesItem(r.id) })
			}
		}
	}
	return false
}

// extendsList reports whether a call of append adds one element to the list that it is assigned to.
func (p *program) extendsList(call *ast.CallExpr) bool {
	return len(call.Args) == 2 && !call.Ellipsis.IsValid() && slices.ContainsFunc(p.writesAt(p.parents[call]), func(w write) bool { return w.adds })
}

// inputs returns the variables from outside a scope that the expressions are computed
// from. It reports false if they can also differ, for any other reason, from one run
// of the scope to the next.
func (p *program) inputs(scope ast.Node, exprs ...ast.Expr) (outer []*types.Var, fixed bool) {
	writes := p.writesIn(scope)
	var isFixed func(e ast.Expr) bool
	isFixed = func(e ast.Expr) bool {
		return !some(within[ast.Expr](e), p.canVary) && every(p.readsIn(e), func(r read) bool {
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
func (p *program) canVary(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncLit:
		return true
	case *ast.UnaryExpr:
		return e.Op == token.ARROW || e.Op == token.AND
	case *ast.CallExpr:
		if fun := p.info.Types[e.Fun]; fun.IsType() || fun.IsBuiltin() || p.isCallOf(e, "onceward.StableID", "onceward.Renamed") {
			return false
		}
		callee, does := p.callee(e), p.ofCall(e)
		if callee == nil || len(p.operands(e)) == 0 || p.passes(e, contextType, txType) {
			return true
		}
		receiver := callee.Signature().Recv()
		stateful := receiver != nil && isReference(receiver.Type()) && !p.is(p.receiver(e), "net/http.Request")
		return stateful || slices.ContainsFunc(does.Returns, func(f flow) bool { return f.From.Call != "" && !f.From.OnResume })
	}
	return false
}

// comesFrom reports whether an expression, or the definition of a variable in it, has a node that matches.
func (p *program) comesFrom(e ast.Expr, match func(ast.Node) bool) bool {
	seen := map[*types.Var]bool{}
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		id, _ := node.(*ast.Ident)
		if match(node) {
			return true
		} else if id == nil {
			return false
		}
		v := p.variable(id)
		if v == nil || v.IsField() || seen[v] {
			return false
		}
		seen[v] = true
		return slices.ContainsFunc(p.definitions[v], func(d definition) bool { return some(anywhere[ast.Node](d.value), visit) })
	}
	return some(anywhere[ast.Node](e), visit)
}
