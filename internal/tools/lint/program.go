package lint

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// program is one package, indexed. Its test files are left out.
type program struct {
	pass  *analysis.Pass
	info  *types.Info
	files []*ast.File

	functions   []*function
	literals    map[*ast.FuncLit]*function
	declared    map[*types.Func]*function
	definitions map[*types.Var][]definition
	abstract    map[*types.Func]summary // the summaries of the package's interface methods
	parents     map[ast.Node]ast.Node
	weights     map[ast.Node]weight // the weights of the assignments that have been weighed

	// The walk of each function fills in these three.
	commitBefore map[ast.Node]*site           // the latest commit that may have succeeded before a name or a return
	repeated     map[ast.Stmt][]*ast.CallExpr // the calls after whose success a loop may take another turn
	snoozes      []snooze

	findings []analysis.Diagnostic
}

// function is a declared function or a literal.
type function struct {
	node     ast.Node
	body     *ast.BlockStmt
	sig      *types.Signature
	parent   *function   // the function that a literal is in
	users    []*function // the functions that mention a declared function
	role     role
	summary  *summary // nil until it is first asked for
	captures []write  // the writes of a literal to variables from outside it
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

// definition is one value given to a variable, or to the field of it at path.
type definition struct {
	path   string // as in ".Room.ID"
	value  ast.Expr
	result int  // the index of the result, if value is a call that has several
	item   bool // the variable is given the elements of the value, one at a time
}

func newProgram(pass *analysis.Pass) *program {
	p := &program{
		pass: pass, info: pass.TypesInfo, literals: map[*ast.FuncLit]*function{}, declared: map[*types.Func]*function{},
		definitions: map[*types.Var][]definition{}, abstract: map[*types.Func]summary{}, parents: map[ast.Node]ast.Node{},
		commitBefore: map[ast.Node]*site{}, repeated: map[ast.Stmt][]*ast.CallExpr{}, weights: map[ast.Node]weight{},
	}
	for _, file := range pass.Files {
		if !p.inTest(file) {
			p.files = append(p.files, file)
			p.index(file, nil)
			ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
				if len(stack) > 0 {
					p.parents[node] = stack[len(stack)-1]
				}
				return true
			})
		}
	}
	for _, fn := range p.functions {
		for id := range within[*ast.Ident](fn.body) {
			if obj, ok := p.info.Uses[id].(*types.Func); ok && p.declared[obj.Origin()] != nil {
				used := p.declared[obj.Origin()]
				used.users = append(used.users, fn)
			}
		}
		for call := range within[*ast.CallExpr](fn.body) {
			p.assignRoles(call)
		}
	}
	return p
}

func (p *program) inTest(at positioned) bool {
	file := p.pass.Fset.File(at.Pos())
	return file != nil && strings.HasSuffix(file.Name(), "_test.go")
}

func (p *program) index(top ast.Node, parent *function) {
	add := func(node ast.Node, body *ast.BlockStmt, t types.Type) *function {
		fn := &function{node: node, body: body, sig: t.(*types.Signature), parent: parent}
		p.functions = append(p.functions, fn)
		p.index(body, fn)
		return fn
	}
	ast.Inspect(top, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.FuncDecl:
			if obj, ok := p.info.Defs[n.Name].(*types.Func); ok && n.Body != nil {
				p.declared[obj] = add(n, n.Body, obj.Type())
			}
			return false
		case *ast.FuncLit:
			p.literals[n] = add(n, n.Body, p.info.TypeOf(n))
			return false
		case *ast.AssignStmt:
			p.defineAll(n.Lhs, n.Rhs)
		case *ast.ValueSpec:
			p.defineAll(namesOf(n), n.Values)
		case *ast.RangeStmt:
			p.define(n.Value, definition{value: n.X, item: true})
		case *ast.KeyValueExpr:
			if field := p.variable(n.Key); field != nil && field.IsField() {
				p.define(n.Key, definition{value: n.Value})
			}
		}
		return true
	})
}

func (p *program) defineAll(targets, values []ast.Expr) {
	for i, target := range targets {
		if len(values) == len(targets) {
			p.define(target, definition{value: values[i]})
		} else if len(values) == 1 {
			p.define(target, definition{value: values[0], result: i})
		}
	}
}

func (p *program) define(target ast.Expr, d definition) {
	base, path := p.base(target)
	if field := p.variable(target); field != nil && field != base {
		p.definitions[field] = append(p.definitions[field], d)
	}
	if d.path = path; base != nil {
		p.definitions[base] = append(p.definitions[base], d)
	}
}

// assignRoles notes what a call of the framework makes of the functions that it is given.
func (p *program) assignRoles(call *ast.CallExpr) {
	r := frameworkRoles[p.calleeName(call)]
	if r == 0 {
		return
	}
	if p.isCallOf(call, onWorkflow) {
		r |= asWorkflow
	}
	if r == asHandler && slices.ContainsFunc(call.Args, p.declaresNoReceipts) {
		r |= withoutReceipts
	}
	for _, arg := range call.Args {
		if !isFunc(p.info.TypeOf(arg)) {
			continue
		}
		given := []ast.Expr{arg}
		if middleware, ok := arg.(*ast.CallExpr); ok {
			given = append(given, middleware.Args...)
		}
		for _, e := range given {
			for _, fn := range p.local(e) {
				fn.role |= r
				if r == asItem && fn.sig.Params().Len() == 2 && len(call.Args) >= 4 {
					item := fn.sig.Params().At(1) // Each passes it the items, one at a time.
					p.definitions[item] = append(p.definitions[item], definition{value: call.Args[1], item: true})
				}
			}
		}
	}
}

func (p *program) declaresNoReceipts(e ast.Expr) bool {
	return p.isCallOf(p.resolve(e), "onceward/idempotency.Converges", "onceward/idempotency.Unsafe")
}

// resolve replaces a variable that is set only once with its value.
func (p *program) resolve(e ast.Expr) ast.Expr {
	if defs := p.definitions[p.variable(e)]; len(defs) == 1 && defs[0].path == "" {
		return ast.Unparen(defs[0].value)
	}
	return ast.Unparen(e)
}

// callBehind returns the call that e is, or that last set the variable e above the place where it is named. It is nil if there is none.
func (p *program) callBehind(e ast.Expr) *ast.CallExpr {
	latest := ast.Unparen(e)
	for _, def := range p.definitions[p.variable(e)] {
		if def.value.End() <= e.Pos() && !p.inLiteralWithout(def.value, e) {
			latest = ast.Unparen(def.value)
		}
	}
	call, _ := latest.(*ast.CallExpr)
	return call
}

// inLiteralWithout reports whether a node is in a function literal that another is not in.
func (p *program) inLiteralWithout(node, other ast.Node) bool {
	for _, parent := range p.ancestors(node) {
		if _, isLiteral := parent.(*ast.FuncLit); isLiteral {
			return !encloses(parent, other)
		}
	}
	return false
}

// target is a function that an expression may stand for: one whose body is
// here, or else one that is known only by its object.
type target struct {
	local  *function
	object *types.Func
}

// targets follows a function value back through variables, fields and factories.
func (p *program) targets(e ast.Expr) (found []target) {
	seen := map[ast.Expr]bool{}
	var visit func(ast.Expr)
	visit = func(e ast.Expr) {
		if seen[e] {
			return
		}
		seen[e] = true
		switch e := ast.Unparen(e).(type) {
		case *ast.FuncLit:
			found = append(found, target{local: p.literals[e]})
		case *ast.IndexExpr:
			visit(e.X)
		case *ast.IndexListExpr:
			visit(e.X)
		case *ast.CallExpr:
			if p.info.Types[e.Fun].IsType() {
				visit(e.Args[0])
			} else if factory := p.declared[p.callee(e)]; factory != nil {
				for ret := range within[*ast.ReturnStmt](factory.body) {
					if len(ret.Results) > 0 && isFunc(p.info.TypeOf(ret.Results[0])) {
						visit(ret.Results[0])
					}
				}
			}
		default:
			if obj, ok := p.object(e).(*types.Func); ok {
				found = append(found, target{p.declared[obj.Origin()], obj.Origin()})
			}
			for _, def := range p.definitions[p.variable(e)] {
				if def.path == "" {
					visit(def.value)
				}
			}
		}
	}
	visit(e)
	return found
}

// local returns the targets whose bodies are in this package.
func (p *program) local(e ast.Expr) (found []*function) {
	for _, t := range p.targets(e) {
		if t.local != nil {
			found = append(found, t.local)
		}
	}
	return found
}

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

// functionAround returns the innermost function that a node is in.
func (p *program) functionAround(node ast.Node) (innermost *function) {
	for _, fn := range p.functions {
		if encloses(fn.body, node) {
			innermost = fn
		}
	}
	return innermost
}

// declarationOf returns the top-level declaration that a node is in.
func (p *program) declarationOf(node ast.Node) (top ast.Node) {
	for child := range p.ancestors(node) {
		top = child
	}
	return top
}

// declares reports whether v is the function's receiver, parameter, result or local variable.
func (fn *function) declares(v *types.Var) bool { return encloses(fn.node, v) }

// declaresInBody reports whether v is one of the function's local variables.
func (fn *function) declaresInBody(v *types.Var) bool { return encloses(fn.body, v) }
