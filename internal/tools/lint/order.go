package lint

import (
	"go/ast"
	"iter"
	"slices"
)

// This file answers questions about the order in which statements run, from the syntax alone.

// ancestors yields each node around the given one, innermost first, with its child on the way there.
func (p *program) ancestors(node ast.Node) iter.Seq2[ast.Node, ast.Node] {
	return p.ancestorsIn(nil, node)
}

// ancestorsIn is like ancestors, but stops once it has yielded top.
func (p *program) ancestorsIn(top, node ast.Node) iter.Seq2[ast.Node, ast.Node] {
	return func(yield func(child, parent ast.Node) bool) {
		for child := node; child != top && p.parents[child] != nil && yield(child, p.parents[child]); {
			child = p.parents[child]
		}
	}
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

// siblings returns the statements of the same block that come before and after one.
func (p *program) siblings(node ast.Node) (before, after []ast.Stmt) {
	list := statementsOf(p.parents[node])
	i := slices.IndexFunc(list, func(s ast.Stmt) bool { return s == node })
	if _, isCase := node.(*ast.CaseClause); i < 0 || isCase {
		return nil, nil
	}
	return list[:i], list[i+1:]
}

// exitOf returns the return, break or continue that ends a block or a case, or nil.
func exitOf(node ast.Node) ast.Stmt {
	if list := statementsOf(node); len(list) > 0 {
		switch last := list[len(list)-1].(type) {
		case *ast.ReturnStmt, *ast.BranchStmt:
			return last
		}
	}
	return nil
}

// alwaysRuns reports whether every path that gets past a node runs something
// that matches. It assumes that a loop has at least one turn.
func (p *program) alwaysRuns(top ast.Node, match func(ast.Node) bool) (found bool) {
	if top == nil {
		return false
	}
	runs := func(node ast.Node) bool { return p.alwaysRuns(node, match) }
	covered := func(branch ast.Stmt) bool { return exitOf(branch) != nil || runs(branch) }
	ast.Inspect(top, func(node ast.Node) bool {
		if found = found || node != nil && match(node); found {
			return false
		}
		switch n := node.(type) {
		case *ast.IfStmt:
			found = runs(n.Init) || runs(n.Cond) || n.Else != nil && covered(n.Body) && covered(n.Else)
			return false
		case *ast.SwitchStmt:
			hasDefault := slices.ContainsFunc(n.Body.List, func(c ast.Stmt) bool { return c.(*ast.CaseClause).List == nil })
			found = runs(n.Init) || runs(n.Tag) || hasDefault && every(n.Body.List, covered)
			return false
		case *ast.FuncLit:
			_, isArgument := p.parents[n].(*ast.CallExpr) // as for onceward.Update, which runs it at once
			return isArgument
		}
		return true
	})
	return found
}

// alwaysFollows reports whether every path from the start of top to a node runs something that matches.
func (p *program) alwaysFollows(top, node ast.Node, match func(ast.Node) bool) bool {
	for child, parent := range p.ancestorsIn(top, node) {
		var earlier []ast.Node
		switch n := parent.(type) {
		case *ast.IfStmt:
			earlier = []ast.Node{n.Init, n.Cond}
		case *ast.SwitchStmt:
			earlier = []ast.Node{n.Init, n.Tag}
		case *ast.ForStmt:
			earlier = []ast.Node{n.Init}
		case *ast.RangeStmt:
			earlier = []ast.Node{n.X}
		}
		before, _ := p.siblings(child)
		for _, s := range before {
			earlier = append(earlier, s)
		}
		if slices.ContainsFunc(earlier, func(e ast.Node) bool { return e != nil && e.End() <= child.Pos() && p.alwaysRuns(e, match) }) {
			return true
		}
	}
	return false
}

// conditionsOf returns the expressions that decide whether a node runs, innermost
// first: one list for each branch or loop around it, up to top.
func (p *program) conditionsOf(top, node ast.Node) (all [][]ast.Expr) {
	for child, parent := range p.ancestorsIn(top, node) {
		switch n := parent.(type) {
		case *ast.IfStmt:
			if child == n.Body || child == n.Else {
				all = append(all, []ast.Expr{n.Cond})
			}
		case *ast.CaseClause:
			if s, ok := p.parents[p.parents[n]].(*ast.SwitchStmt); ok && s.Tag != nil {
				all = append(all, []ast.Expr{s.Tag})
			} else {
				all = append(all, n.List)
			}
		case *ast.RangeStmt:
			if child == n.Body {
				all = append(all, []ast.Expr{n.X})
			}
		}
	}
	return all
}
