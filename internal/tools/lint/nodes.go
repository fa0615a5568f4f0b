package lint

import (
	"go/ast"
	"go/token"
	"go/types"
	"iter"
	"slices"
)

// This file has the helpers that need nothing but their arguments, for nodes and for sequences.

type positioned interface{ Pos() token.Pos }

// within yields the nodes of one type under top, outside function literals.
func within[N ast.Node](top ast.Node) iter.Seq[N] { return nodes[N](top, false) }

// anywhere is like within, but also looks inside function literals.
func anywhere[N ast.Node](top ast.Node) iter.Seq[N] { return nodes[N](top, true) }

func nodes[N ast.Node](top ast.Node, enterLiterals bool) iter.Seq[N] {
	return func(yield func(N) bool) {
		if top == nil {
			return
		}
		more := true
		ast.Inspect(top, func(node ast.Node) bool {
			n, ok := node.(N)
			if ok && more {
				more = yield(n)
			}
			_, literal := node.(*ast.FuncLit)
			return more && (enterLiterals || !literal)
		})
	}
}

func some[T any](items iter.Seq[T], match func(T) bool) bool {
	for item := range items {
		if match(item) {
			return true
		}
	}
	return false
}

func every[T any](items []T, match func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !match(item) })
}

func always[T any](T) bool { return true }

// withoutAddress turns &x into x.
func withoutAddress(e ast.Expr) ast.Expr {
	address, ok := ast.Unparen(e).(*ast.UnaryExpr)
	if ok && address.Op == token.AND {
		return address.X
	}
	return e
}

func namesOf(spec *ast.ValueSpec) (names []ast.Expr) {
	for _, name := range spec.Names {
		names = append(names, name)
	}
	return names
}

// label is how a message refers to a call.
func label(call *ast.CallExpr) string {
	switch fun := ast.Unparen(call.Fun).(type) {
	case *ast.FuncLit:
		return "this function"
	case *ast.SelectorExpr:
		_, short := fun.X.(*ast.Ident)
		if !short {
			return fun.Sel.Name
		}
	}
	return types.ExprString(call.Fun)
}

func encloses(outer ast.Node, inner positioned) bool {
	return outer.Pos() <= inner.Pos() && inner.Pos() < outer.End()
}

func isLoop(node ast.Node) bool {
	switch node.(type) {
	case *ast.ForStmt, *ast.RangeStmt:
		return true
	}
	return false
}

func isContinue(s ast.Stmt) bool {
	branch, ok := s.(*ast.BranchStmt)
	return ok && branch.Tok == token.CONTINUE
}

// statementsOf returns the statements of a block or of a case.
func statementsOf(node ast.Node) []ast.Stmt {
	switch n := node.(type) {
	case *ast.BlockStmt:
		return n.List
	case *ast.CaseClause:
		return n.Body
	case *ast.CommClause:
		return n.Body
	}
	return nil
}

// exitOf returns the return, break or continue that ends a block or a case, or nil.
func exitOf(node ast.Node) ast.Stmt {
	list := statementsOf(node)
	if len(list) > 0 {
		switch last := list[len(list)-1].(type) {
		case *ast.ReturnStmt, *ast.BranchStmt:
			return last
		}
	}
	return nil
}

// conditionsIn returns the expressions by which a statement chooses what runs.
func conditionsIn(node ast.Node) (all []ast.Expr) {
	switch n := node.(type) {
	case *ast.IfStmt:
		all = append(all, n.Cond)
	case *ast.ForStmt:
		all = append(all, n.Cond)
	case *ast.RangeStmt:
		all = append(all, n.X)
	case *ast.SwitchStmt:
		all = append(all, n.Tag)
		for _, clause := range n.Body.List {
			all = append(all, clause.(*ast.CaseClause).List...)
		}
	}
	return slices.DeleteFunc(all, func(e ast.Expr) bool { return e == nil })
}

// branchesOf returns the statements that an if, a loop or a switch chooses among.
func branchesOf(node ast.Node) []ast.Node {
	switch n := node.(type) {
	case *ast.IfStmt:
		return []ast.Node{n.Body, n.Else}
	case *ast.ForStmt:
		return []ast.Node{n.Body}
	case *ast.RangeStmt:
		return []ast.Node{n.Body}
	case *ast.SwitchStmt:
		return []ast.Node{n.Body}
	}
	return nil
}

// test is a condition, and the value that it has on some path.
type test struct {
	expr  ast.Expr
	holds bool
}

// equality returns the comparison of a test that finds two things equal, or nil.
func (t test) equality() *ast.BinaryExpr {
	e, ok := t.expr.(*ast.BinaryExpr)
	if ok && (e.Op == token.EQL && t.holds || e.Op == token.NEQ && !t.holds) {
		return e
	}
	return nil
}

// splitTest breaks a condition into parts that are all known on the path.
func splitTest(e ast.Expr, holds bool) []test {
	switch e := ast.Unparen(e).(type) {
	case *ast.UnaryExpr:
		if e.Op == token.NOT {
			return splitTest(e.X, !holds)
		}
	case *ast.BinaryExpr:
		if e.Op == token.LAND && holds || e.Op == token.LOR && !holds {
			return append(splitTest(e.X, holds), splitTest(e.Y, holds)...)
		}
	}
	return []test{{ast.Unparen(e), holds}}
}
