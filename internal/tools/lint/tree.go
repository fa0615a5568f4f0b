package lint

import (
	"go/ast"
	"iter"
	"slices"
)

// tree answers questions about nesting, and about the order in which statements run, from the syntax alone.
type tree struct {
	parents map[ast.Node]ast.Node
}

func newTree(files []*ast.File) tree {
	parents := map[ast.Node]ast.Node{}
	for _, file := range files {
		ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
			if len(stack) > 0 {
				parents[node] = stack[len(stack)-1]
			}
			return true
		})
	}
	return tree{parents}
}

// ancestors yields each node around the given one, innermost first, with its child on the way there.
func (tr tree) ancestors(node ast.Node) iter.Seq2[ast.Node, ast.Node] {
	return tr.ancestorsIn(nil, node)
}

// ancestorsIn is like ancestors, but stops once it has yielded top.
func (tr tree) ancestorsIn(top, node ast.Node) iter.Seq2[ast.Node, ast.Node] {
	return func(yield func(child, parent ast.Node) bool) {
		for child := node; child != top && tr.parents[child] != nil && yield(child, tr.parents[child]); {
			child = tr.parents[child]
		}
	}
}

// siblings returns the statements of the same block that come before and after one.
func (tr tree) siblings(node ast.Node) (before, after []ast.Stmt) {
	list := statementsOf(tr.parents[node])
	i := slices.IndexFunc(list, func(s ast.Stmt) bool { return s == node })
	_, isCase := node.(*ast.CaseClause)
	if i < 0 || isCase {
		return nil, nil
	}
	return list[:i], list[i+1:]
}

// alwaysRuns reports whether every path that gets past a node runs something
// that matches. It assumes that a loop has at least one turn.
func (tr tree) alwaysRuns(top ast.Node, match func(ast.Node) bool) (found bool) {
	if top == nil {
		return false
	}
	runs := func(node ast.Node) bool { return tr.alwaysRuns(node, match) }
	covered := func(branch ast.Stmt) bool { return exitOf(branch) != nil || runs(branch) }
	ast.Inspect(top, func(node ast.Node) bool {
		found = found || node != nil && match(node)
		if found {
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
			_, isArgument := tr.parents[n].(*ast.CallExpr) // as for onceward.Update, which runs it at once
			return isArgument
		}
		return true
	})
	return found
}

// alwaysFollows reports whether every path from the start of top to a node runs something that matches.
func (tr tree) alwaysFollows(top, node ast.Node, match func(ast.Node) bool) bool {
	for child, parent := range tr.ancestorsIn(top, node) {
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
		before, _ := tr.siblings(child)
		for _, s := range before {
			earlier = append(earlier, s)
		}
		if slices.ContainsFunc(earlier, func(e ast.Node) bool { return e != nil && e.End() <= child.Pos() && tr.alwaysRuns(e, match) }) {
			return true
		}
	}
	return false
}

// conditionsOf returns the expressions that decide whether a node runs, innermost
// first: one list for each branch or loop around it, up to top.
func (tr tree) conditionsOf(top, node ast.Node) (all [][]ast.Expr) {
	for child, parent := range tr.ancestorsIn(top, node) {
		switch n := parent.(type) {
		case *ast.IfStmt:
			if child == n.Body || child == n.Else {
				all = append(all, []ast.Expr{n.Cond})
			}
		case *ast.CaseClause:
			s, ok := tr.parents[tr.parents[n]].(*ast.SwitchStmt)
			if ok && s.Tag != nil {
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

// declarationOf returns the top-level declaration that a node is in.
func (tr tree) declarationOf(node ast.Node) (top ast.Node) {
	for child := range tr.ancestors(node) {
		top = child
	}
	return top
}

// inLiteralWithout reports whether a node is in a function literal that another is not in.
func (tr tree) inLiteralWithout(node, other ast.Node) bool {
	for _, parent := range tr.ancestors(node) {
		_, isLiteral := parent.(*ast.FuncLit)
		if isLiteral {
			return !encloses(parent, other)
		}
	}
	return false
}

// isIndex reports whether e is the i of list[i].
func (tr tree) isIndex(e ast.Expr) bool {
	index, ok := tr.parents[e].(*ast.IndexExpr)
	return ok && index.Index == e
}
