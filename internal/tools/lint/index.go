package lint

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// index is one package's functions, and the values given to its variables. Its test files are left out.
type index struct {
	syntax
	tree

	files       []*ast.File
	functions   []*function // each comes before the literals in it
	literals    map[*ast.FuncLit]*function
	declared    map[*types.Func]*function
	definitions map[*types.Var][]definition
}

// definition is one value given to a variable, or to the field of it at path.
type definition struct {
	path   string // as in ".Room.ID"
	value  ast.Expr
	result int  // the index of the result, if value is a call that has several
	item   bool // the variable is given the elements of the value, one at a time
}

func newIndex(pass *analysis.Pass) *index {
	names := syntax{fset: pass.Fset, pkg: pass.Pkg, info: pass.TypesInfo}
	files := slices.DeleteFunc(slices.Clone(pass.Files), func(file *ast.File) bool { return names.inTest(file) })
	ix := &index{
		syntax:      names,
		tree:        newTree(files),
		files:       files,
		literals:    map[*ast.FuncLit]*function{},
		declared:    map[*types.Func]*function{},
		definitions: map[*types.Var][]definition{},
	}
	for _, file := range files {
		ix.add(file, nil)
	}
	for _, fn := range ix.functions {
		ix.noteUses(fn)
		for call := range within[*ast.CallExpr](fn.body) {
			ix.assignRoles(call)
		}
	}
	return ix
}

// noteUses makes a function a user of each declared function that it names.
func (ix *index) noteUses(user *function) {
	for id := range within[*ast.Ident](user.body) {
		obj, isFunction := ix.info.Uses[id].(*types.Func)
		if isFunction && ix.declared[obj.Origin()] != nil {
			used := ix.declared[obj.Origin()]
			used.users = append(used.users, user)
		}
	}
}

func (ix *index) add(top ast.Node, parent *function) {
	addFunction := func(node ast.Node, body *ast.BlockStmt, t types.Type) *function {
		fn := &function{node: node, body: body, sig: t.(*types.Signature), parent: parent}
		ix.functions = append(ix.functions, fn)
		ix.add(body, fn)
		return fn
	}
	ast.Inspect(top, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.FuncDecl:
			obj, ok := ix.info.Defs[n.Name].(*types.Func)
			if ok && n.Body != nil {
				ix.declared[obj] = addFunction(n, n.Body, obj.Type())
			}
			return false
		case *ast.FuncLit:
			ix.literals[n] = addFunction(n, n.Body, ix.info.TypeOf(n))
			return false
		case *ast.AssignStmt:
			ix.defineAll(n.Lhs, n.Rhs)
		case *ast.ValueSpec:
			ix.defineAll(namesOf(n), n.Values)
		case *ast.RangeStmt:
			ix.define(n.Value, definition{value: n.X, item: true})
		case *ast.KeyValueExpr:
			field := ix.variable(n.Key)
			if field != nil && field.IsField() {
				ix.define(n.Key, definition{value: n.Value})
			}
		}
		return true
	})
}

func (ix *index) defineAll(targets, values []ast.Expr) {
	for i, target := range targets {
		if len(values) == len(targets) {
			ix.define(target, definition{value: values[i]})
		} else if len(values) == 1 {
			ix.define(target, definition{value: values[0], result: i})
		}
	}
}

func (ix *index) define(target ast.Expr, d definition) {
	base, path := ix.base(target)
	field := ix.variable(target)
	if field != nil && field != base {
		ix.definitions[field] = append(ix.definitions[field], d)
	}
	d.path = path
	if base != nil {
		ix.definitions[base] = append(ix.definitions[base], d)
	}
}

// assignRoles notes what a call of the framework makes of the functions that it is given.
func (ix *index) assignRoles(call *ast.CallExpr) {
	r := frameworkRoles[ix.calleeName(call)]
	if r == 0 {
		return
	}
	if ix.isCallOf(call, onWorkflow) {
		r |= asWorkflow
	}
	if r == asHandler && slices.ContainsFunc(call.Args, ix.declaresNoReceipts) {
		r |= withoutReceipts
	}
	for _, arg := range call.Args {
		if !isFunc(ix.info.TypeOf(arg)) {
			continue
		}
		given := []ast.Expr{arg}
		middleware, ok := arg.(*ast.CallExpr)
		if ok {
			given = append(given, middleware.Args...)
		}
		for _, e := range given {
			for _, fn := range ix.local(e) {
				fn.role |= r
				if r == asItem && fn.sig.Params().Len() == 2 && len(call.Args) >= 4 {
					item := fn.sig.Params().At(1) // Each passes it the items, one at a time.
					ix.definitions[item] = append(ix.definitions[item], definition{value: call.Args[1], item: true})
				}
			}
		}
	}
}

func (ix *index) declaresNoReceipts(e ast.Expr) bool {
	return ix.isCallOf(ix.resolve(e), "onceward/idempotency.Converges", "onceward/idempotency.Unsafe")
}

// resolve replaces a variable that is set only once with its value.
func (ix *index) resolve(e ast.Expr) ast.Expr {
	defs := ix.definitions[ix.variable(e)]
	if len(defs) == 1 && defs[0].path == "" {
		return ast.Unparen(defs[0].value)
	}
	return ast.Unparen(e)
}

// callBehind returns the call that e is, or that last set the variable e above the place where it is named. It is nil if there is none.
func (ix *index) callBehind(e ast.Expr) *ast.CallExpr {
	latest := ast.Unparen(e)
	for _, def := range ix.definitions[ix.variable(e)] {
		if def.value.End() <= e.Pos() && !ix.inLiteralWithout(def.value, e) {
			latest = ast.Unparen(def.value)
		}
	}
	call, _ := latest.(*ast.CallExpr)
	return call
}

// comesFrom reports whether an expression, or the definition of a variable in it, has a node that matches.
func (ix *index) comesFrom(e ast.Expr, match func(ast.Node) bool) bool {
	seen := map[*types.Var]bool{}
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		id, _ := node.(*ast.Ident)
		if match(node) {
			return true
		} else if id == nil {
			return false
		}
		v := ix.variable(id)
		if v == nil || v.IsField() || seen[v] {
			return false
		}
		seen[v] = true
		return slices.ContainsFunc(ix.definitions[v], func(d definition) bool { return some(anywhere[ast.Node](d.value), visit) })
	}
	return some(anywhere[ast.Node](e), visit)
}

// target is a function that an expression may stand for: one whose body is
// here, or else one that is known only by its object.
type target struct {
	local  *function
	object *types.Func
}

// targets follows a function value back through variables, fields and factories.
func (ix *index) targets(e ast.Expr) (found []target) {
	seen := map[ast.Expr]bool{}
	var visit func(ast.Expr)
	visit = func(e ast.Expr) {
		if seen[e] {
			return
		}
		seen[e] = true
		switch e := ast.Unparen(e).(type) {
		case *ast.FuncLit:
			found = append(found, target{local: ix.literals[e]})
		case *ast.IndexExpr:
			visit(e.X)
		case *ast.IndexListExpr:
			visit(e.X)
		case *ast.CallExpr:
			for _, made := range ix.functionsMadeBy(e) {
				visit(made)
			}
		default:
			obj, ok := ix.object(e).(*types.Func)
			if ok {
				found = append(found, target{ix.declared[obj.Origin()], obj.Origin()})
			}
			for _, def := range ix.definitions[ix.variable(e)] {
				if def.path == "" {
					visit(def.value)
				}
			}
		}
	}
	visit(e)
	return found
}

// functionsMadeBy returns the function that a call converts, or those that a factory of this package returns.
func (ix *index) functionsMadeBy(call *ast.CallExpr) (made []ast.Expr) {
	if ix.info.Types[call.Fun].IsType() {
		return call.Args
	}
	factory := ix.declared[ix.callee(call)]
	if factory == nil {
		return nil
	}
	for ret := range within[*ast.ReturnStmt](factory.body) {
		if len(ret.Results) > 0 && isFunc(ix.info.TypeOf(ret.Results[0])) {
			made = append(made, ret.Results[0])
		}
	}
	return made
}

// local returns the targets whose bodies are in this package.
func (ix *index) local(e ast.Expr) (found []*function) {
	for _, t := range ix.targets(e) {
		if t.local != nil {
			found = append(found, t.local)
		}
	}
	return found
}

// callbacks returns the arguments that a call can be expected to run. A function
// that needs a context, given to a call that has none, is only being registered.
func (ix *index) callbacks(call *ast.CallExpr) (found []ast.Expr) {
	hasContext := ix.passes(call, contextType, tailType, "net/http.Request")
	for _, arg := range call.Args {
		sig := signature(ix.info.TypeOf(arg))
		if sig != nil && frameworkRoles[ix.calleeName(call)] != asHandler && (hasContext || !takes(sig, contextType, "net/http.Request")) {
			found = append(found, arg)
		}
	}
	return found
}

// runs returns the functions of this package that a call runs.
func (ix *index) runs(call *ast.CallExpr) []*function {
	found := ix.local(call.Fun)
	for _, callback := range ix.callbacks(call) {
		found = append(found, ix.local(callback)...)
	}
	return found
}
