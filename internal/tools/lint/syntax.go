package lint

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// syntax says what the names and calls of a package refer to.
type syntax struct {
	fset *token.FileSet
	pkg  *types.Package
	info *types.Info
}

func (sy syntax) object(e ast.Expr) types.Object {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return sy.info.ObjectOf(e)
	case *ast.SelectorExpr:
		return sy.info.ObjectOf(e.Sel)
	}
	return nil
}

// mentions reports whether a variable is named anywhere under a node.
func (sy syntax) mentions(top ast.Node, v *types.Var) bool {
	return some(anywhere[*ast.Ident](top), func(id *ast.Ident) bool { return sy.variable(id) == v })
}

// variable returns the variable or field that e names, or nil.
func (sy syntax) variable(e ast.Expr) *types.Var {
	v, ok := sy.object(e).(*types.Var)
	if ok {
		return v.Origin()
	}
	return nil
}

// base splits x.a[i].b into x and ".a.b". It returns nil for what is not part of a variable.
func (sy syntax) base(e ast.Expr) (*types.Var, string) {
	switch e := ast.Unparen(e).(type) {
	case *ast.SelectorExpr:
		if sy.info.Selections[e] != nil {
			v, path := sy.base(e.X)
			return v, path + "." + e.Sel.Name
		}
	case *ast.IndexExpr:
		return sy.base(e.X)
	case *ast.StarExpr:
		return sy.base(e.X)
	}
	return sy.variable(e), ""
}

func (sy syntax) callee(call *ast.CallExpr) *types.Func {
	fn, ok := typeutil.Callee(sy.info, call).(*types.Func)
	if ok {
		return fn.Origin()
	}
	return nil
}

// callsFunction is false for a conversion, and for a call of a built-in function.
func (sy syntax) callsFunction(call *ast.CallExpr) bool {
	fun := sy.info.Types[call.Fun]
	return isFunc(sy.info.TypeOf(call.Fun)) && !fun.IsType() && !fun.IsBuiltin()
}

// implementations returns the methods that an interface's method may stand for, in this package and those that it imports.
func (sy syntax) implementations(method *types.Func) (all []*types.Func) {
	iface, _ := method.Signature().Recv().Type().Underlying().(*types.Interface)
	for _, pkg := range append(slices.Clip(sy.pkg.Imports()), sy.pkg) {
		for _, name := range pkg.Scope().Names() {
			t, isNamed := pkg.Scope().Lookup(name).Type().(*types.Named)
			if !isNamed || t.Obj().Name() != name || t.TypeParams() != nil || types.IsInterface(t) || sy.inTest(t.Obj()) {
				continue
			}
			pointer := types.NewPointer(t)
			if types.Implements(pointer, iface) {
				found, _, _ := types.LookupFieldOrMethod(pointer, false, method.Pkg(), method.Name())
				all = append(all, found.(*types.Func).Origin())
			}
		}
	}
	return all
}

// calleeName returns a name such as "os.Remove", "net/http.Client.Do" or "panic". It is empty for a function value.
func (sy syntax) calleeName(call *ast.CallExpr) string {
	builtin, ok := sy.object(call.Fun).(*types.Builtin)
	if ok {
		return builtin.Name()
	}
	return funcName(sy.callee(call))
}

// receiver returns the x of a method call x.f(), or nil.
func (sy syntax) receiver(call *ast.CallExpr) ast.Expr {
	sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	if ok && sy.info.Selections[sel] != nil {
		return sel.X
	}
	return nil
}

// operands returns a call's receiver, if it has one, and its arguments.
func (sy syntax) operands(call *ast.CallExpr) []ast.Expr {
	receiver := sy.receiver(call)
	if receiver != nil {
		return append([]ast.Expr{receiver}, call.Args...)
	}
	return call.Args
}

// arguments returns what a call passes for a parameter, where -1 stands for the receiver.
func (sy syntax) arguments(call *ast.CallExpr, param int) []ast.Expr {
	if param < 0 {
		return sy.operands(call)[:len(sy.operands(call))-len(call.Args)]
	}
	end := min(param+1, len(call.Args))
	sig := signature(sy.info.TypeOf(call.Fun))
	if sig != nil && sig.Variadic() && param == sig.Params().Len()-1 {
		end = len(call.Args)
	}
	return call.Args[min(param, end):end]
}

// isCallOf reports whether a node is a call of one of the named functions.
func (sy syntax) isCallOf(node ast.Node, names ...string) bool {
	call, ok := node.(*ast.CallExpr)
	return ok && slices.Contains(names, sy.calleeName(call))
}

// calls reports whether there is a call of one of the named functions anywhere under a node.
func (sy syntax) calls(top ast.Node, names ...string) bool {
	return some(anywhere[ast.Node](top), func(node ast.Node) bool { return sy.isCallOf(node, names...) })
}

// takesLock reports whether a mutex is locked anywhere under a node.
func (sy syntax) takesLock(top ast.Node) bool {
	return sy.calls(top, "sync.Mutex.Lock", "sync.RWMutex.Lock")
}

// passes reports whether a call has an operand of one of the named types.
func (sy syntax) passes(call *ast.CallExpr, names ...string) bool {
	return slices.ContainsFunc(sy.operands(call), func(e ast.Expr) bool { return sy.is(e, names...) })
}

func (sy syntax) is(e ast.Expr, names ...string) bool {
	return slices.Contains(names, typeName(sy.info.TypeOf(e)))
}

// results returns the types that an expression yields.
func (sy syntax) results(e ast.Expr) (all []types.Type) {
	tuple, ok := sy.info.TypeOf(e).(*types.Tuple)
	if !ok {
		return []types.Type{sy.info.TypeOf(e)}
	}
	for v := range tuple.Variables() {
		all = append(all, v.Type())
	}
	return all
}

func (sy syntax) isNil(e ast.Expr) bool { return sy.info.Types[e].IsNil() }

func (sy syntax) placeOf(e ast.Expr) place {
	v, path := sy.base(withoutAddress(e))
	return place{v, path}
}

// isConsole reports whether e is os.Stdout or os.Stderr.
func (sy syntax) isConsole(e ast.Expr) bool {
	v := sy.variable(e)
	return isGlobal(v) && (qualified(v) == "os.Stdout" || qualified(v) == "os.Stderr")
}

// extends reports whether value is target with more added, as in "n + 1" or "append(list, x)".
func (sy syntax) extends(value, target ast.Expr) bool {
	same := func(e ast.Expr) bool { return types.ExprString(e) == types.ExprString(target) || sy.extends(e, target) }
	switch e := ast.Unparen(value).(type) {
	case *ast.BinaryExpr:
		return slices.Contains([]token.Token{token.ADD, token.SUB, token.MUL, token.QUO}, e.Op) && (same(e.X) || same(e.Y))
	case *ast.CallExpr:
		receiver := sy.receiver(e)
		if receiver != nil { // as with a time or a decimal
			return slices.Contains([]string{"Add", "Sub"}, e.Fun.(*ast.SelectorExpr).Sel.Name) && same(receiver)
		}
		return slices.Contains([]string{"append", "slices.Concat", "errors.Join"}, sy.calleeName(e)) && slices.ContainsFunc(e.Args, same)
	}
	return false
}

// changeOf returns the function that a call of onceward.Update runs, or nil for any other call.
func (sy syntax) changeOf(call *ast.CallExpr) ast.Expr {
	if sy.calleeName(call) != "onceward.Update" {
		return nil
	}
	return call.Args[len(call.Args)-1]
}

// fieldOf returns what a struct literal gives the field at a path, or nil if that is not known.
func (sy syntax) fieldOf(value ast.Expr, path string) ast.Expr {
	literal, ok := withoutAddress(value).(*ast.CompositeLit)
	if ok {
		for _, element := range literal.Elts {
			pair, ok := element.(*ast.KeyValueExpr)
			if ok && "."+types.ExprString(pair.Key) == path {
				return pair.Value
			}
		}
	}
	return nil
}

func (sy syntax) inTest(at positioned) bool {
	file := sy.fset.File(at.Pos())
	return file != nil && strings.HasSuffix(file.Name(), "_test.go")
}

func (sy syntax) line(node ast.Node) int { return sy.lineAt(node.Pos()) }

func (sy syntax) lineAt(pos token.Pos) int { return sy.fset.PositionFor(pos, false).Line }
