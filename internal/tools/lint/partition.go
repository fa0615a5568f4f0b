package lint

import (
	"go/ast"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

// source is where a value comes from. If Call is set, it is a call whose result can differ
// between deliveries. Otherwise it is the field at Path of one of the function's parameters.
type source struct {
	Call  string
	Param int // -1 for the receiver
	Path  string

	Outside string // what the call reads, if it is not a clock or a random source
	Item    bool   // the value is one element of the parameter
	Name    bool   // it chooses a step's name, and not a partition

	OnResume bool // a redelivery is safe if it changes, but a workflow that resumes is not
}

// flow says that a part of a function's results, as in "0.Room", comes from a source.
type flow struct {
	At   string
	From source
}

// maxPath bounds how many fields deep a value is followed.
const maxPath = 3

// tracer follows values backwards, field by field, so that a timestamp in a
// struct says nothing of the id beside it.
type tracer struct {
	*program
	fn      *function
	seen    map[traced]bool
	item    bool    // the value being followed is one element of a list
	filled  bool    // the value being followed was decoded or scanned into a variable
	chosen  bool    // the value being followed only chooses between constants
	writes  []write // the writes in fn, collected when they are first needed
	sources []source
	culprit *ast.CallExpr // the first call that yields an unstable value
}

type traced struct {
	place
	item, filled, chosen bool
}

func (p *program) newTracer(fn *function) *tracer {
	return &tracer{program: p, fn: fn, seen: map[traced]bool{}}
}

// found adds a source, and reports whether it can harm a redelivery.
func (t *tracer) found(s source) bool {
	switch {
	case s.Outside != "" && t.item:
		s.OnResume = true // In a fan-out over a list, each item keeps its partition however the list changes.
	case s.Outside == database && t.usesOwnDB(t.fn.outermost(), nil):
		s.OnResume = true // The engine guards a partition that is chosen from onceward.DB.
	case s.Outside == "" && t.filled:
		return false // There is no telling which field a decoder put the time in.
	}
	s.Item = t.item && s.Call == ""
	s.OnResume = s.OnResume || t.chosen
	if s.OnResume && s.Call == "" {
		return false
	}
	if !slices.Contains(t.sources, s) {
		t.sources = append(t.sources, s)
	}
	return !s.OnResume
}

// usesOwnDB reports whether a function, or one that may have passed it the pool, calls onceward.DB.
func (p *program) usesOwnDB(fn *function, seen []*function) bool {
	return !slices.Contains(seen, fn) && (some(anywhere[*ast.CallExpr](fn.body), func(call *ast.CallExpr) bool { return p.ofCall(call).OwnDB }) ||
		slices.ContainsFunc(fn.users, func(user *function) bool { return p.usesOwnDB(user.outermost(), append(seen, fn)) }))
}

// while sets one of a tracer's flags, if on is true, for as long as trace runs.
func while(flag *bool, on bool, trace func()) {
	before := *flag
	*flag = before || on
	trace()
	*flag = before
}

// trace finds the sources of the field at path in one of e's results.
func (t *tracer) trace(e ast.Expr, result int, path string) {
	if strings.Count(path, ".") > maxPath {
		return
	}
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		t.traceVariable(t.variable(e), path)
	case *ast.SelectorExpr:
		if t.is(e.X, jobType) && e.Sel.Name == "Attempt" {
			t.found(source{Call: "Job.Attempt", Outside: attemptCount, OnResume: true})
		}
		if t.info.Selections[e] != nil {
			t.trace(e.X, 0, "."+e.Sel.Name+path)
		}
	case *ast.BinaryExpr:
		t.trace(e.X, 0, "")
		t.trace(e.Y, 0, "")
	case *ast.IndexExpr:
		_, isMap := t.info.TypeOf(e.X).Underlying().(*types.Map)
		while(&t.item, !isMap && t.info.Types[e.Index].Value == nil, func() { t.trace(e.X, 0, path) })
		t.trace(e.Index, 0, "")
	case *ast.SliceExpr:
		t.trace(e.X, 0, path)
	case *ast.StarExpr:
		t.trace(e.X, 0, path)
	case *ast.UnaryExpr:
		t.trace(e.X, 0, path)
	case *ast.TypeAssertExpr:
		t.trace(e.X, 0, path)
	case *ast.CompositeLit:
		t.traceLiteral(e, path)
	case *ast.CallExpr:
		t.traceCall(e, result, path)
	}
}

func (t *tracer) traceVariable(v *types.Var, path string) {
	key := traced{place{v, path}, t.item, t.filled, t.chosen}
	if v == nil || t.seen[key] {
		return
	}
	t.seen[key] = true
	if i, ok := t.fn.paramIndex(v); ok {
		t.found(source{Param: i, Path: path})
	}
	for _, def := range t.definitions[v] {
		if rest, ok := cutPath(path, def.path); ok {
			while(&t.item, def.item, func() { t.trace(def.value, def.result, rest) })
			t.traceChoice(def.value, v)
		}
	}
	if v.Kind() == types.LocalVar || v.Kind() == types.ResultVar {
		while(&t.filled, true, func() { t.traceFills(key.place) })
	}
	if v.Kind() == types.LocalVar && t.isFilledAtRandom(v) {
		t.found(source{Call: "crypto/rand.Read"})
	}
}

// traceChoice follows the conditions under which a variable or a result is given a constant, as a flag is.
func (t *tracer) traceChoice(value ast.Expr, v *types.Var) {
	if t.info.Types[value].Value == nil {
		return
	}
	for _, condition := range slices.Concat(t.conditionsOf(nil, value)...) {
		if condition.Pos() > v.Pos() {
			while(&t.chosen, true, func() { t.traceCondition(condition) })
		}
	}
}

// traceCondition follows what a condition depends on. Whether there was an error does not count, but which error it was does.
func (t *tracer) traceCondition(condition ast.Expr) {
	switch e := ast.Unparen(condition).(type) {
	case *ast.UnaryExpr:
		t.traceCondition(e.X)
	case *ast.BinaryExpr:
		if isError(t.info.TypeOf(e.X)) && !t.isNil(e.Y) {
			t.traceError(e.X)
			return
		}
		t.traceCondition(e.X)
		t.traceCondition(e.Y)
	case *ast.CallExpr:
		if len(e.Args) > 0 && isError(t.info.TypeOf(e.Args[0])) {
			t.traceError(e.Args[0])
			return
		}
		t.trace(e, 0, "")
	default:
		if !isError(t.info.TypeOf(e)) {
			t.trace(e, 0, "")
		}
	}
}

// traceError follows the call that an error came from.
func (t *tracer) traceError(err ast.Expr) {
	call := t.callBehind(err)
	if call != nil {
		t.trace(call, 0, "")
	}
}

// traceFills follows the calls that fill a variable through a pointer, as Decode and Scan do.
func (t *tracer) traceFills(of place) {
	if t.writes == nil {
		t.writes = t.writesIn(t.fn.body)
	}
	for _, w := range t.writes {
		call, ok := w.at.(*ast.CallExpr)
		if !ok || w.adds || !w.contains(of) {
			continue
		}
		switch does := t.ofCall(call); {
		case does.Effect.On == network:
			t.found(source{Call: does.Effect.Call, Outside: network})
		case !t.passes(call, contextType, txType):
			for _, operand := range t.operands(call) {
				while(&t.item, t.is(operand, "database/sql.Rows"), func() { t.trace(operand, 0, "") })
			}
		}
	}
}

func (t *tracer) isFilledAtRandom(v *types.Var) bool {
	if _, ok := v.Type().Underlying().(interface{ Elem() types.Type }); !ok {
		return false
	}
	return some(anywhere[*ast.CallExpr](t.fn.body), func(call *ast.CallExpr) bool {
		return t.calleeName(call) == "crypto/rand.Read" && t.mentions(call.Args[0], v)
	})
}

// cutPath returns what is left of a path after whole fields at its start.
func cutPath(path, prefix string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, prefix)
	return rest, ok && (rest == "" || rest[0] == '.')
}

func (t *tracer) traceLiteral(literal *ast.CompositeLit, path string) {
	fields := fieldsOf(t.info.TypeOf(literal))
	for i, element := range literal.Elts {
		name := ""
		if i < len(fields) {
			name = "." + fields[i].Name()
		}
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			if element = pair.Value; name != "" {
				name = "." + types.ExprString(pair.Key)
			}
		}
		if rest, ok := cutPath(path, name); ok {
			t.trace(element, 0, rest)
		}
	}
}

func fieldsOf(t types.Type) []*types.Var {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		return slices.Collect(s.Fields())
	}
	return nil
}

func (t *tracer) traceCall(call *ast.CallExpr, result int, path string) {
	does := t.ofCall(call)
	for _, f := range does.Returns {
		rest, ok := cutPath(strconv.Itoa(result)+path, f.At)
		switch {
		case !ok:
		case f.From.Call != "":
			if t.found(f.From) && t.culprit == nil {
				t.culprit = call
			}
		case rest == "":
			t.traceArgument(call, f.From)
		}
	}
	// What a call with a context returns was looked up, not computed from its operands.
	if !does.Opaque || t.passes(call, contextType) {
		return
	}
	switch name := t.calleeName(call); {
	case name == "onceward.Table.Partition":
		path = ""
	case path != "" && name != "append" && !t.info.Types[call.Fun].IsType():
		return // There is no telling which operand a library put in which field.
	}
	for _, operand := range t.operands(call) {
		t.trace(operand, 0, path)
	}
}

func (t *tracer) traceArgument(call *ast.CallExpr, s source) {
	for _, arg := range t.arguments(call, s.Param) {
		while(&t.item, s.Item, func() { t.trace(arg, 0, s.Path) })
	}
}

// returned finds the sources of a function's results, and of their fields.
func (p *program) returned(fn *function) (flows []flow) {
	returns := slices.Collect(within[*ast.ReturnStmt](fn.body))
	var visit func(i int, path string, typ types.Type)
	visit = func(i int, path string, typ types.Type) {
		t := p.newTracer(fn)
		for _, ret := range returns {
			switch len(ret.Results) {
			case 0:
				t.traceVariable(fn.sig.Results().At(i), path)
			case 1:
				t.trace(ret.Results[0], i, path)
				t.traceChoice(ret.Results[0], fn.sig.Results().At(i))
			default:
				t.trace(ret.Results[i], 0, path)
				t.traceChoice(ret.Results[i], fn.sig.Results().At(i))
			}
		}
		for _, s := range t.sources {
			flows = append(flows, flow{strconv.Itoa(i) + path, s})
		}
		for _, field := range fieldsOf(typ) {
			if strings.Count(path, ".") < maxPath-1 && (field.Exported() || field.Pkg() == p.pass.Pkg) {
				visit(i, path+"."+field.Name(), field.Type())
			}
		}
	}
	for i := range fn.sig.Results().Len() {
		if typ := fn.sig.Results().At(i).Type(); !isError(typ) {
			visit(i, "", typ)
		}
	}
	return flows
}

// checkPartitions reports steps whose partition or name differs from one delivery to
// the next, and returns the parameters that choose those.
func (p *program) checkPartitions(fn *function) (keys []source) {
	var visit func(in *function)
	visit = func(in *function) {
		for literal := range within[*ast.FuncLit](in.body) {
			visit(p.literals[literal])
		}
		if !reliesOnReceipts(in, nil) {
			return
		}
		for call := range within[*ast.CallExpr](in.body) {
			t, names := p.newTracer(fn), p.newTracer(fn)
			for _, key := range p.ofCall(call).Keys {
				if key.Name {
					names.traceArgument(call, key)
				} else {
					t.traceArgument(call, key)
				}
			}
			for _, s := range names.sources {
				if s.Name = true; s.Call == "" && !slices.Contains(keys, s) {
					keys = append(keys, s)
				} else if s.Call != "" && s.Outside == "" && !s.OnResume && fn.parent == nil {
					p.report(call.Fun, unstableName, nil, "this step's name comes from %s: the next run gives it another, and takes the step again. "+
						"Make the name from constants, the data, or an earlier step's result", brief(s.Call))
				}
			}
			for _, s := range t.sources {
				switch {
				case s.OnResume:
				case s.Call == "" && !slices.Contains(keys, s):
					keys = append(keys, s)
				case s.Outside != "" && fn.parent == nil:
					p.report(call.Fun, unstablePartition, nil, "this commit's partition is read from %s (%s): if that changes before a redelivery, the redelivery "+
						"misses the receipt and writes again. Take the key from the event, or store it first with onceward.CommitResult and use the result", s.Outside, brief(s.Call))
				case s.Call != "" && fn.parent == nil:
					p.report(call.Fun, unstablePartition, p.stableIDFix(t.culprit, s), "this commit's partition comes from %s: a redelivery picks another, "+
						"misses the receipt and writes again. Take the key from the event, or from onceward.StableID", brief(s.Call))
				}
			}
		}
	}
	visit(fn)
	return keys
}

// brief shortens "math/rand/v2.IntN" to "rand.IntN".
func brief(name string) string {
	name = strings.Replace(name, "rand/v2.", "rand.", 1)
	return name[strings.LastIndex(name, "/")+1:]
}

// reliesOnReceipts reports whether a redelivery must find the receipts of a function's commits.
// It need not in a tail step, or in a handler that is declared Converges or Unsafe.
func reliesOnReceipts(fn *function, seen []*function) bool {
	switch {
	case fn.role&(asTailStep|withoutReceipts) != 0, slices.Contains(seen, fn):
		return false
	case fn.role&asHandler != 0:
		return true
	case fn.parent != nil:
		return reliesOnReceipts(fn.parent, append(seen, fn))
	case len(fn.users) > 0:
		return slices.ContainsFunc(fn.users, func(user *function) bool { return reliesOnReceipts(user, append(seen, fn)) })
	}
	// Nothing here uses the function. If it takes only a context, it is taken for a tail step or a timer.
	return fn.sig.Params().Len() != 1 || !fn.takes(contextType)
}
