package lint

import (
	"go/types"
	"slices"
	"strings"
)

// This file names types and functions, and answers questions about them.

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

func isGlobal(v *types.Var) bool { return v != nil && v.Kind() == types.PackageVar }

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
	pointer, ok := types.Unalias(t).(*types.Pointer)
	if ok {
		t = pointer.Elem()
	}
	named, ok := types.Unalias(t).(*types.Named)
	if ok {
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

// brief shortens "math/rand/v2.IntN" to "rand.IntN".
func brief(name string) string {
	name = strings.Replace(name, "rand/v2.", "rand.", 1)
	return name[strings.LastIndex(name, "/")+1:]
}

func takes(sig *types.Signature, names ...string) bool {
	return some(sig.Params().Variables(), func(v *types.Var) bool { return slices.Contains(names, typeName(v.Type())) })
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

func fieldsOf(t types.Type) []*types.Var {
	pointer, ok := t.Underlying().(*types.Pointer)
	if ok {
		t = pointer.Elem()
	}
	s, ok := t.Underlying().(*types.Struct)
	if ok {
		return slices.Collect(s.Fields())
	}
	return nil
}

// isShared reports whether a copy of a value still reaches what the original does.
func isShared(t types.Type) bool {
	_, isMap := t.Underlying().(*types.Map)
	return isMap || isReference(t)
}
