package lint

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

// accesses finds where variables are read and written, also through the helpers that are called.
type accesses struct {
	*index
	summaries *summariser
}

func newAccesses(summaries *summariser) accesses {
	return accesses{summaries.index, summaries}
}

// writesIn returns the writes under a node, in source order.
func (ac accesses) writesIn(top ast.Node) (all []write) {
	for node := range anywhere[ast.Node](top) {
		all = append(all, ac.writesAt(node)...)
	}
	return all
}

// writesAt returns the writes that a node makes itself.
func (ac accesses) writesAt(node ast.Node) (all []write) {
	add := func(target, value ast.Expr, path string, adds bool) {
		to := ac.placeOf(target)
		if to.v != nil && to.v.Name() != "_" {
			to.path += path
			all = append(all, write{to, node, target, value, adds, some(within[*ast.IndexExpr](target), always)})
		}
	}
	switch n := node.(type) {
	case *ast.AssignStmt:
		for i, target := range n.Lhs {
			value := n.Rhs[min(i, len(n.Rhs)-1)]
			add(target, value, "", n.Tok != token.ASSIGN && n.Tok != token.DEFINE || ac.extends(value, target))
		}
	case *ast.ValueSpec:
		for i, name := range n.Names {
			if len(n.Values) > 0 {
				add(name, n.Values[min(i, len(n.Values)-1)], "", false)
			}
		}
	case *ast.IncDecStmt:
		add(n.X, nil, "", true)
	case *ast.RangeStmt:
		add(n.Key, n.X, "", false)
		add(n.Value, n.X, "", false)
	case *ast.CallExpr:
		if ac.calleeName(n) == "clear" {
			add(n.Args[0], nil, "", false)
		}
		does, _ := ac.summaries.ofValue(n.Fun)
		for _, out := range does.Outputs {
			for _, arg := range ac.arguments(n, out.Param) {
				add(arg, n, out.Path, out.Adds)
			}
		}
		for _, literal := range append(ac.local(n.Fun), ac.namedChange(n)...) {
			for _, w := range ac.summaries.summarise(literal).captures {
				all = append(all, write{place: w.place, at: n, value: n, adds: w.adds, element: w.element})
			}
		}
	}
	return all
}

// namedChange returns the function of an onceward.Update, unless it is written in the call itself.
func (ac accesses) namedChange(call *ast.CallExpr) []*function {
	name, ok := ac.changeOf(call).(*ast.Ident)
	if ok {
		return ac.local(name)
	}
	return nil
}

// summariseWrites records the changes of a function that its caller can see.
func (ac accesses) summariseWrites(fn *function, into *summary) {
	if ac.takesLock(fn.body) {
		return // State behind a lock, such as a cache, is meant to outlive the call.
	}
	writes := ac.writesIn(fn.body)
	for i, w := range writes {
		w.adds = w.adds && !slices.ContainsFunc(writes[:i], func(earlier write) bool { return earlier.resets(w.place) })
		param, isParam := fn.paramIndex(w.v)
		switch {
		case isParam && isReference(w.v.Type()) && w.goesThrough() && (w.adds || !w.element):
			out := output{param, w.path, w.adds}
			if !slices.Contains(into.Outputs, out) {
				into.Outputs = append(into.Outputs, out)
			}
		case fn.parent != nil && !fn.declares(w.v):
			into.captures = append(into.captures, w)
		}
	}
}

// readsIn returns the reads under a node. Naming a place only to change it is
// not one, so "n = n + 1" does not read n.
func (ac accesses) readsIn(top ast.Node) (all []read) {
	for id := range anywhere[*ast.Ident](top) {
		v, ok := ac.info.Uses[id].(*types.Var)
		if ok && !v.IsField() {
			whole := ac.selection(id)
			if !ac.onlyChanges(whole) {
				all = append(all, read{ac.placeOf(whole), id})
			}
		}
	}
	return all
}

// selection widens x to the whole of x.a[i].b.
func (ac accesses) selection(e ast.Expr) ast.Expr {
	switch parent := ac.parents[e].(type) {
	case *ast.SelectorExpr:
		s := ac.info.Selections[parent]
		if s != nil && s.Kind() == types.FieldVal {
			return ac.selection(parent)
		}
	case *ast.IndexExpr:
		if parent.X == e {
			return ac.selection(parent)
		}
	case *ast.StarExpr, *ast.ParenExpr:
		return ac.selection(parent.(ast.Expr))
	}
	return e
}

func (ac accesses) onlyChanges(e ast.Expr) bool {
	slice, ok := ac.parents[e].(*ast.SliceExpr)
	if ok && isZero(ac.info.Types[slice.High].Value) {
		return true // x[:0] keeps nothing of x.
	}
	for _, parent := range ac.ancestors(e) {
		for _, w := range ac.writesAt(parent) {
			call, ok := parent.(*ast.CallExpr)
			if ok && w.adds && ac.passes(call, txType) {
				continue // A helper that has the Tx may store what it has added up.
			}
			if withoutAddress(w.target) == e || w.adds && w.target != nil && types.ExprString(w.target) == types.ExprString(e) {
				return true
			}
		}
		_, ok := parent.(ast.Stmt)
		if ok {
			break
		}
	}
	return false
}

func isZero(c constant.Value) bool {
	return c != nil && c.Kind() == constant.Int && constant.Sign(c) == 0
}
