package lint

import (
	"go/ast"
	"go/types"
	"slices"
)

// txCheck checks code that has a Tx, and so runs inside a commit's closure, for effects and for a Tx that outlives it.
type txCheck struct {
	*index
	summaries *summariser
	findings  *findings
}

func (c txCheck) run(fn *function) {
	if !fn.takes(txType) {
		return
	}
	for call := range anywhere[*ast.CallExpr](fn.body) {
		c.checkChange(fn, call)
		c.checkRerun(fn, call)
	}
	for stmt := range anywhere[ast.Stmt](fn.body) {
		c.checkEscape(fn, stmt)
	}
	for ret := range within[*ast.ReturnStmt](fn.body) {
		if fn.role&asClosure != 0 && len(ret.Results) == 2 && c.holdsTx(ret.Results[0], nil) {
			c.findings.report(ret, escapingTx, "the Tx is returned"+harmOfEscape+"Return the data that the caller needs")
		}
	}
}

const (
	harmOfEscape  = ", but it is valid only inside its closure, and what is staged later is never stored. "
	harmOfRerun   = " inside a commit's closure, which runs again after a conflict and for a duplicate, and may store nothing. "
	moveTheEffect = "Publish an event, or move it to tail.Do or onceward.Once"
)

// checkEscape reports a statement that lets the Tx be used after its closure has returned.
func (c txCheck) checkEscape(fn *function, stmt ast.Stmt) {
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		for i, target := range s.Lhs {
			v, _ := c.base(target)
			value := s.Rhs[min(i, len(s.Rhs)-1)]
			if v != nil && c.outlives(v, target, fn) && c.holdsTx(value, nil) && !isError(c.info.TypeOf(target)) {
				c.findings.report(target, escapingTx, "the Tx is kept in %s"+harmOfEscape+
					"Stage everything here, and return data with onceward.CommitResult", types.ExprString(target))
			}
		}
	case *ast.SendStmt:
		if c.holdsTx(s.Value, nil) {
			c.findings.report(s, escapingTx, "the Tx is sent on a channel"+harmOfEscape+"Stage everything here")
		}
	case *ast.GoStmt:
		if c.mentionsTx(s, nil) {
			c.findings.report(s, escapingTx, "the Tx is given to a goroutine, but it is for one goroutine and ends with its closure: "+
				"what is staged there may race or never be stored. Make the call without go")
		}
	}
}

// outlives reports whether what is assigned to target, a part of v, lasts beyond the closure.
func (c txCheck) outlives(v *types.Var, target ast.Expr, fn *function) bool {
	if v.Name() == "_" {
		return false
	}
	if !fn.declares(v) {
		return true
	}
	return fn.role&asClosure != 0 && v.Kind() == types.RecvVar && c.variable(target) != v
}

// holdsTx reports whether a value is a Tx or its SQL transaction, or keeps one.
func (c txCheck) holdsTx(e ast.Expr, seen []*types.Var) bool {
	holds := func(e ast.Expr) bool { return c.holdsTx(e, seen) }
	if slices.ContainsFunc(c.results(e), func(t types.Type) bool { return typeName(t) == txType || typeName(t) == querierType }) {
		return true
	}
	switch e := ast.Unparen(e).(type) {
	case *ast.UnaryExpr:
		return holds(e.X)
	case *ast.KeyValueExpr:
		return holds(e.Value)
	case *ast.CompositeLit:
		return slices.ContainsFunc(e.Elts, holds)
	case *ast.FuncLit:
		return !c.literals[e].takes(txType) && c.mentionsTx(e.Body, seen)
	case *ast.SelectorExpr:
		return c.info.Selections[e] != nil && c.info.Selections[e].Kind() == types.MethodVal && holds(e.X)
	case *ast.CallExpr:
		return (c.calleeName(e) == "append" || wrapsTx(c.results(e))) && slices.ContainsFunc(e.Args, holds)
	case *ast.Ident:
		v := c.variable(e)
		return v != nil && !slices.Contains(seen, v) && !isError(v.Type()) && slices.ContainsFunc(c.definitions[v], func(d definition) bool {
			return d.result == 0 && c.holdsTx(d.value, append(seen, v))
		})
	}
	return false
}

// wrapsTx reports whether a call's first result is a struct with a field for a Tx.
func wrapsTx(results []types.Type) bool {
	return len(results) > 0 && slices.ContainsFunc(fieldsOf(results[0]), func(field *types.Var) bool { return typeName(field.Type()) == txType })
}

func (c txCheck) mentionsTx(node ast.Node, seen []*types.Var) bool {
	return some(anywhere[*ast.Ident](node), func(id *ast.Ident) bool { return c.variable(id) != nil && c.holdsTx(id, seen) })
}

// checkRerun reports a call that a second run of the closure would repeat.
func (c txCheck) checkRerun(fn *function, call *ast.CallExpr) {
	// A function that takes the Tx is checked by itself, and the body of a literal is checked here.
	if c.passes(call, txType) || slices.ContainsFunc(c.local(call.Fun), func(f *function) bool { return f.parent == fn }) {
		return
	}
	does := c.summaries.ofCallee(call)
	name := c.calleeName(call)
	switch {
	case does.Step, frameworkRoles[name] == asTailStep:
		c.findings.report(call.Fun, effectInClosure, "%s is called"+harmOfRerun+"Call it after the commit has returned", label(call))
	case c.passes(call, writerType) && name != writerType+".Header":
		c.findings.report(call, effectInClosure, "%s answers the caller"+harmOfRerun+
			"Return the answer from onceward.CommitResult, and write it afterwards", label(call))
	case does.Effect.On != "" && !c.runsInTransaction(call):
		via := ""
		if !does.Opaque && does.Effect.On != elsewhere {
			via = " (" + does.Effect.Call + ")"
		}
		c.findings.report(call, effectInClosure, "%s reaches %s%s"+harmOfRerun+moveTheEffect, label(call), does.Effect.On, via)
	}
}

// checkChange reports an effect in the function of an onceward.Update, if that is written outside the closure.
func (c txCheck) checkChange(fn *function, call *ast.CallExpr) {
	change := c.changeOf(call)
	if change == nil || slices.ContainsFunc(c.local(change), func(f *function) bool { return encloses(fn.node, f.node) }) {
		return
	}
	does, _ := c.summaries.ofValue(change)
	if does.Effect.On != "" {
		c.findings.report(change, effectInClosure, "%s reaches %s"+harmOfRerun+moveTheEffect, types.ExprString(change), does.Effect.On)
	}
}

// runsInTransaction reports whether a call works on the commit's own SQL transaction.
func (c txCheck) runsInTransaction(call *ast.CallExpr) bool {
	return slices.ContainsFunc(c.operands(call), func(e ast.Expr) bool { return c.builtOnSQL(e, nil) })
}

// builtOnSQL reports whether a value is tx.SQL(), or a client or a query made with it.
func (c txCheck) builtOnSQL(e ast.Expr, seen []*types.Var) bool {
	return some(within[*ast.Ident](e), func(id *ast.Ident) bool {
		v := c.variable(id)
		if v == nil || slices.Contains(seen, v) {
			return false
		}
		return typeName(v.Type()) == querierType || isReference(v.Type()) && !v.IsField() &&
			slices.ContainsFunc(c.definitions[v], func(d definition) bool { return c.builtOnSQL(d.value, append(seen, v)) })
	})
}
