package lint

import (
	"go/ast"
	"go/token"
	"go/types"
	"iter"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// root is the framework's module, which the names in this package shorten to "onceward".
const root = "github.com/onceward/onceward"

const (
	contextType = "context.Context"
	writerType  = "net/http.ResponseWriter"
	txType      = "onceward.Tx"
	jobType     = "onceward.Job"
	onWorkflow  = "onceward/runtime.OnWorkflow"
	tailType    = "onceward.Tail"
	querierType = "onceward/store.Querier"
)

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
			if n, ok := node.(N); ok && more {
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
	if address, ok := ast.Unparen(e).(*ast.UnaryExpr); ok && address.Op == token.AND {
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

func (p *program) object(e ast.Expr) types.Object {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return p.info.ObjectOf(e)
	case *ast.SelectorExpr:
		return p.info.ObjectOf(e.Sel)
	}
	return nil
}

// mentions reports whether a variable is named anywhere under a node.
func (p *program) mentions(top ast.Node, v *types.Var) bool {
	return some(anywhere[*ast.Ident](top), func(id *ast.Ident) bool { return p.variable(id) == v })
}

// variable returns the variable or field that e names, or nil.
func (p *program) variable(e ast.Expr) *types.Var {
	if v, ok := p.object(e).(*types.Var); ok {
		return v.Origin()
	}
	return nil
}

// base splits x.a[i].b into x and ".a.b". It returns nil for what is not part of a variable.
func (p *program) base(e ast.Expr) (*types.Var, string) {
	switch e := ast.Unparen(e).(type) {
	case *ast.SelectorExpr:
		if p.info.Selections[e] != nil {
			v, path := p.base(e.X)
			return v, path + "." + e.Sel.Name
		}
	case *ast.IndexExpr:
		return p.base(e.X)
	case *ast.StarExpr:
		return p.base(e.X)
	}
	return p.variable(e), ""
}

func isGlobal(v *types.Var) bool { return v != nil && v.Kind() == types.PackageVar }

func (p *program) callee(call *ast.CallExpr) *types.Func {
	if fn, ok := typeutil.Callee(p.info, call).(*types.Func); ok {
		return fn.Origin()
	}
	return nil
}

// calleeName returns a name such as "os.Remove", "net/http.Client.Do" or "panic". It is empty for a function value.
func (p *program) calleeName(call *ast.CallExpr) string {
	if builtin, ok := p.object(call.Fun).(*types.Builtin); ok {
		return builtin.Name()
	}
	return funcName(p.callee(call))
}

func funcName(fn *types.Func) string {
	switch {
	case fn == nil:
		return ""
	case fn.Signature().Recv() != nil:
		return typeName(fn.Signature().Recv().Type()) + "." + fn.Name()
	}
	return qualified(fn)
}

// typeName names a defined type or a pointer to one, and is empty for any other.
func typeName(t types.Type) string {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok {
		return qualified(named.Obj())
	}
	return ""
}

func qualified(obj types.Object) string {
	if obj.Pkg() == nil {
		return obj.Name()
	}
	return strings.Replace(obj.Pkg().Path(), root, "onceward", 1) + "." + obj.Name()
}

// receiver returns the x of a method call x.f(), or nil.
func (p *program) receiver(call *ast.CallExpr) ast.Expr {
	if sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok && p.info.Selections[sel] != nil {
		return sel.X
	}
	return nil
}

// operands returns a call's receiver, if it has one, and its arguments.
func (p *program) operands(call *ast.CallExpr) []ast.Expr {
	if receiver := p.receiver(call); receiver != nil {
		return append([]ast.Expr{receiver}, call.Args...)
	}
	return call.Args
}

// arguments returns what a call passes for a parameter, where -1 stands for the receiver.
func (p *program) arguments(call *ast.CallExpr, param int) []ast.Expr {
	if param < 0 {
		return p.operands(call)[:len(p.operands(call))-len(call.Args)]
	}
	end := min(param+1, len(call.Args))
	if sig := signature(p.info.TypeOf(call.Fun)); sig != nil && sig.Variadic() && param == sig.Params().Len()-1 {
		end = len(call.Args)
	}
	return call.Args[min(param, end):end]
}

// isCallOf reports whether a node is a call of one of the named functions.
func (p *program) isCallOf(node ast.Node, names ...string) bool {
	call, ok := node.(*ast.CallExpr)
	return ok && slices.Contains(names, p.calleeName(call))
}

// calls reports whether there is a call of one of the named functions anywhere under a node.
func (p *program) calls(top ast.Node, names ...string) bool {
	return some(anywhere[ast.Node](top), func(node ast.Node) bool { return p.isCallOf(node, names...) })
}

// passes reports whether a call has an operand of one of the named types.
func (p *program) passes(call *ast.CallExpr, names ...string) bool {
	return slices.ContainsFunc(p.operands(call), func(e ast.Expr) bool { return p.is(e, names...) })
}

func (p *program) is(e ast.Expr, names ...string) bool {
	return slices.Contains(names, typeName(p.info.TypeOf(e)))
}

func takes(sig *types.Signature, names ...string) bool {
	return some(sig.Params().Variables(), func(v *types.Var) bool { return slices.Contains(names, typeName(v.Type())) })
}

// results returns the types that an expression yields.
func (p *program) results(e ast.Expr) (all []types.Type) {
	tuple, ok := p.info.TypeOf(e).(*types.Tuple)
	if !ok {
		return []types.Type{p.info.TypeOf(e)}
	}
	for v := range tuple.Variables() {
		all = append(all, v.Type())
	}
	return all
}

var errorInterface = types.Universe.Lookup("error").Type().Underlying().(*types.Interface)

func isError(t types.Type) bool { return t != nil && types.Implements(t, errorInterface) }

func isFunc(t types.Type) bool { return signature(t) != nil }

func signature(t types.Type) *types.Signature {
	if t == nil {
		return nil
	}
	sig, _ := t.Underlying().(*types.Signature)
	return sig
}

func (p *program) isNil(e ast.Expr) bool { return p.info.Types[e].IsNil() }

// label is how a message refers to a call.
func label(call *ast.CallExpr) string {
	switch fun := ast.Unparen(call.Fun).(type) {
	case *ast.FuncLit:
		return "this function"
	case *ast.SelectorExpr:
		if _, short := fun.X.(*ast.Ident); !short {
			return fun.Sel.Name
		}
	}
	return types.ExprString(call.Fun)
}
