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
	*index
	summaries *summariser
	accesses  accesses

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

func newTracer(summaries *summariser, fn *function) *tracer {
	return &tracer{index: summaries.index, summaries: summaries, accesses: newAccesses(summaries), fn: fn, seen: map[traced]bool{}}
}

// found adds a source, and reports whether it can harm a redelivery.
func (t *tracer) found(s source) bool {
	switch {
	case s.Outside != "" && t.item:
		s.OnResume = true // In a fan-out over a list, each item keeps its partition however the list changes.
	case s.Outside == database && t.summaries.usesOwnDB(t.fn.outermost(), nil):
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
	i, ok := t.fn.paramIndex(v)
	if ok {
		t.found(source{Param: i, Path: path})
	}
	for _, def := range t.definitions[v] {
		rest, ok := cutPath(path, def.path)
		if ok {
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
		t.writes = t.accesses.writesIn(t.fn.body)
	}
	for _, w := range t.writes {
		call, ok := w.at.(*ast.CallExpr)
		if !ok || w.adds || !w.contains(of) {
			continue
		}
		does := t.summaries.ofCall(call)
		switch {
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
	_, ok := v.Type().Underlying().(interface{ Elem() types.Type })
	if !ok {
		return false
	}
	return some(anywhere[*ast.CallExpr](t.fn.body), func(call *ast.CallExpr) bool {
		return t.calleeName(call) == "crypto/rand.Read" && t.mentions(call.Args[0], v)
	})
}

func (t *tracer) traceLiteral(literal *ast.CompositeLit, path string) {
	fields := fieldsOf(t.info.TypeOf(literal))
	for i, element := range literal.Elts {
		name := ""
		if i < len(fields) {
			name = "." + fields[i].Name()
		}
		pair, ok := element.(*ast.KeyValueExpr)
		if ok {
			element = pair.Value
			if name != "" {
				name = "." + types.ExprString(pair.Key)
			}
		}
		rest, ok := cutPath(path, name)
		if ok {
			t.trace(element, 0, rest)
		}
	}
}

func (t *tracer) traceCall(call *ast.CallExpr, result int, path string) {
	does := t.summaries.ofCall(call)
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
	name := t.calleeName(call)
	switch {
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

// sourcesOfResults finds the sources of a function's results, and of their fields.
func sourcesOfResults(summaries *summariser, fn *function) (flows []flow) {
	returns := slices.Collect(within[*ast.ReturnStmt](fn.body))
	var visit func(i int, path string, typ types.Type)
	visit = func(i int, path string, typ types.Type) {
		t := newTracer(summaries, fn)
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
			if strings.Count(path, ".") < maxPath-1 && (field.Exported() || field.Pkg() == summaries.pkg) {
				visit(i, path+"."+field.Name(), field.Type())
			}
		}
	}
	for i := range fn.sig.Results().Len() {
		typ := fn.sig.Results().At(i).Type()
		if !isError(typ) {
			visit(i, "", typ)
		}
	}
	return flows
}

// tracedStep is a step whose partition and name have been followed to their sources.
type tracedStep struct {
	call      *ast.CallExpr
	partition *tracer
	name      *tracer
}

// traceKeys traces the steps whose receipts a redelivery must find, in a function and its literals.
// The parameters among their sources are those of top.
func traceKeys(summaries *summariser, top, fn *function) (steps []tracedStep) {
	for literal := range within[*ast.FuncLit](fn.body) {
		steps = append(steps, traceKeys(summaries, top, summaries.literals[literal])...)
	}
	if !reliesOnReceipts(fn, nil) {
		return steps
	}
	for call := range within[*ast.CallExpr](fn.body) {
		keys := summaries.ofCall(call).Keys
		if len(keys) == 0 {
			continue
		}
		step := tracedStep{call: call, partition: newTracer(summaries, top), name: newTracer(summaries, top)}
		for _, key := range keys {
			if key.Name {
				step.name.traceArgument(call, key)
			} else {
				step.partition.traceArgument(call, key)
			}
		}
		steps = append(steps, step)
	}
	return steps
}

// parametersInKeys returns the parameters that choose the partitions and the names of a function's steps.
func parametersInKeys(summaries *summariser, fn *function) (keys []source) {
	add := func(s source) {
		if s.Call == "" && !slices.Contains(keys, s) {
			keys = append(keys, s)
		}
	}
	for _, step := range traceKeys(summaries, fn, fn) {
		for _, s := range step.name.sources {
			s.Name = true
			add(s)
		}
		for _, s := range step.partition.sources {
			add(s)
		}
	}
	return keys
}
