package lint

import (
	"cmp"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// summariser says what the functions and calls of one package do. It works out each summary when it is first asked for.
type summariser struct {
	*index
	facts    *analysis.Pass // only for the summaries of other packages, and for exporting this one's
	known    map[*function]*summary
	trails   map[*function]*trail
	abstract map[*types.Func]summary // for the package's interface methods
}

func newSummariser(ix *index, facts *analysis.Pass) *summariser {
	return &summariser{
		index:    ix,
		facts:    facts,
		known:    map[*function]*summary{},
		trails:   map[*function]*trail{},
		abstract: map[*types.Func]summary{},
	}
}

// summarise returns a function's summary. If the function is recursive, its calls of itself see the summary as it is so far.
func (sm *summariser) summarise(fn *function) summary {
	if sm.known[fn] != nil {
		return *sm.known[fn]
	}
	s := new(summary)
	sm.known[fn] = s
	sm.summariseWorkflow(fn, s)
	sm.trails[fn] = walk(sm, fn, s)
	newAccesses(sm).summariseWrites(fn, s)
	s.Names = newNamer(sm).namesUsedBy(fn)

	staging := newStaging(sm)
	s.OnlyReads = fn.takes(txType) && !staging.stages(fn.body)
	s.Changes = fn.takes(txType) && staging.neverSucceedsWithout(fn, staging.changes)
	s.Finishes = staging.neverSucceedsWithout(fn, staging.finishes)

	s.OwnDB = sm.callsOwnDB(fn)
	s.Returns = sourcesOfResults(sm, fn)
	s.Keys = parametersInKeys(sm, fn)
	s.Logs = sm.strayLogger(fn, *s)
	return *s
}

// trailOf returns what the walk of a function found.
func (sm *summariser) trailOf(fn *function) *trail {
	sm.summarise(fn)
	return sm.trails[fn]
}

// noteHazard adds to a function's summary what only the check of workflows can work out.
func (sm *summariser) noteHazard(fn *function, h *hazard) { sm.known[fn].Hazard = h }

// exportSummaries gives a fact to every function that another package can call.
// A function without a fact is therefore known to be a library's.
func (sm *summariser) exportSummaries() {
	for _, obj := range sm.info.Defs {
		fn, ok := obj.(*types.Func)
		if ok && fn.Exported() && !sm.inTest(fn) {
			s := sm.ofObject(fn)
			sm.facts.ExportObjectFact(fn, &s)
		}
	}
}

func (sm *summariser) ofObject(fn *types.Func) (s summary) {
	receiver := fn.Signature().Recv()
	switch {
	case sm.declared[fn] != nil:
		return sm.summarise(sm.declared[fn])
	case fn.Pkg() == sm.pkg && receiver != nil && types.IsInterface(receiver.Type()):
		return sm.ofInterfaceMethod(fn)
	case fn.Pkg() != nil && sm.facts.ImportObjectFact(fn, &s):
		return s
	}
	return judge(fn)
}

// ofInterfaceMethod summarises a method by the implementations that its package can see.
func (sm *summariser) ofInterfaceMethod(method *types.Func) summary {
	known, isKnown := sm.abstract[method]
	if isKnown {
		return known
	}
	sm.abstract[method] = summary{} // An implementation may call the method again.
	var all []summary
	for _, implementation := range sm.implementations(method) {
		s := sm.ofObject(implementation)
		// A *sql.DB fits the interface that sqlc generates, but so does tx.SQL(), so a call is not taken for an effect.
		if !s.Opaque || s.Effect.On != database {
			all = append(all, s)
		}
	}
	if len(all) == 0 {
		all = append(all, judgeUnknown(method.Signature(), method.Name()))
	}
	sm.abstract[method] = either(all)
	return sm.abstract[method]
}

// ofValue summarises the functions that an expression may stand for, if any is known.
func (sm *summariser) ofValue(e ast.Expr) (summary, bool) {
	var all []summary
	for _, t := range sm.targets(e) {
		if t.local != nil {
			all = append(all, sm.summarise(t.local))
		} else {
			all = append(all, sm.ofObject(t.object))
		}
	}
	return either(all), len(all) > 0
}

// ofCall summarises a call, with the functions that it is given to run.
func (sm *summariser) ofCall(call *ast.CallExpr) summary {
	s := sm.ofCallee(call)
	if !sm.callsFunction(call) {
		return s
	}
	name := sm.calleeName(call)
	for _, callback := range sm.callbacks(call) {
		runs, _ := sm.ofValue(callback)
		switch {
		case frameworkRoles[name] == asClosure, name == "onceward.Undo":
			s.Finishes = runs.Finishes
		case frameworkRoles[name] == asTailStep:
			s.Effect = cmp.Or(s.Effect, runs.Effect)
		default:
			s.absorb(runs)
		}
	}
	return s
}

// ofCallee summarises a call, without the functions that it is given to run.
func (sm *summariser) ofCallee(call *ast.CallExpr) summary {
	if !sm.callsFunction(call) {
		return summary{Opaque: true}
	}
	s, known := sm.ofValue(call.Fun)
	if !known {
		s = sm.ofUnknownValue(call, signature(sm.info.TypeOf(call.Fun)))
	}
	if sm.isConsole(sm.receiver(call)) {
		s.Effect = effect{}
	}
	return s
}

func (sm *summariser) ofUnknownValue(call *ast.CallExpr, sig *types.Signature) summary {
	if sig.Params().Len() == 0 && sig.Results().Len() == 1 && typeName(lastResult(sig)) == "time.Time" {
		return summary{Returns: []flow{{At: "0", From: source{Call: label(call)}}}} // It is an injected clock.
	}
	v := sm.variable(call.Fun)
	if v != nil && v.Kind() == types.ParamVar {
		return summary{Fails: true} // It is a callback, which is accounted for where it is passed.
	}
	return judgeUnknown(sig, label(call))
}

// strayLogger names a logger that a helper writes to, for handlers in other packages.
func (sm *summariser) strayLogger(fn *function, does summary) string {
	if fn.inHandler(does) {
		return "" // The line is reported in the function itself, so its callers need not know.
	}
	for call := range within[*ast.CallExpr](fn.body) {
		if (loggers{sm.index}).logsAstray(fn, call) {
			return label(call)
		}
		logs := sm.ofCall(call).Logs
		if logs != "" {
			return logs
		}
	}
	return ""
}

func (sm *summariser) callsOwnDB(fn *function) bool {
	return some(anywhere[*ast.CallExpr](fn.body), func(call *ast.CallExpr) bool { return sm.ofCall(call).OwnDB })
}

// usesOwnDB reports whether a function, or one that may have passed it the pool, calls onceward.DB.
func (sm *summariser) usesOwnDB(fn *function, seen []*function) bool {
	if slices.Contains(seen, fn) {
		return false
	}
	return sm.callsOwnDB(fn) || slices.ContainsFunc(fn.users, func(user *function) bool { return sm.usesOwnDB(user.outermost(), append(seen, fn)) })
}

// summariseWorkflow records what a function shows of being part of a workflow.
func (sm *summariser) summariseWorkflow(fn *function, into *summary) {
	var closures []ast.Expr
	for call := range within[*ast.CallExpr](fn.body) {
		does := sm.ofCall(call)
		into.Workflow = into.Workflow || does.Workflow
		into.Restarts = into.Restarts || does.Restarts
		into.Keyed = into.Keyed || sm.isKeyed(call)
		closures = append(closures, sm.stepClosures(call)...)
	}
	if some(within[ast.Node](fn.body), func(node ast.Node) bool { return sm.isCallOf(node, "errors.Is", "errors.As", "errors.AsType") }) {
		into.Keyed = false
	}
	for i := range fn.sig.Params().Len() {
		param := fn.sig.Params().At(i)
		if isFunc(param.Type()) && slices.ContainsFunc(closures, func(e ast.Expr) bool { return sm.mentions(sm.resolve(e), param) }) {
			into.Closures = append(into.Closures, i)
		}
	}
}

// isKeyed reports whether a call takes a Step whose closure uses its provider key, which shows that a repeat would do harm.
func (sm *summariser) isKeyed(call *ast.CallExpr) bool {
	if !sm.isCallOf(call, "onceward.Step") || len(call.Args) != 3 {
		does, _ := sm.ofValue(call.Fun)
		return does.Keyed
	}
	return slices.ContainsFunc(sm.targets(call.Args[2]), func(closure target) bool {
		if closure.local != nil {
			return closure.local.sig.Params().Len() == 2 && sm.mentions(closure.local.body, closure.local.sig.Params().At(1))
		}
		params := closure.object.Signature().Params()
		return params.Len() == 2 && params.At(1).Name() != "" && params.At(1).Name() != "_"
	})
}

// stepClosures returns the arguments that a call runs inside a step. They are not run again once the step has finished.
func (sm *summariser) stepClosures(call *ast.CallExpr) (closures []ast.Expr) {
	does, _ := sm.ofValue(call.Fun)
	for _, param := range does.Closures {
		closures = append(closures, sm.arguments(call, param)...)
	}
	return closures
}

// takesStep reports whether a call adds to a workflow's journal.
func (sm *summariser) takesStep(call *ast.CallExpr) bool {
	does := sm.ofCall(call)
	return does.Step || does.Workflow
}

// isWorkflow reports whether a function is registered as a workflow, or does what only a workflow can.
func (sm *summariser) isWorkflow(fn *function) bool {
	does := sm.summarise(fn)
	return fn.role&asWorkflow != 0 || does.Workflow || does.Restarts
}

// inWorkflow reports whether a function is a workflow, is written in one, or is used only by them.
// There an error after a commit is the way to retry a later step, or to have the commit undone.
func (sm *summariser) inWorkflow(fn *function, seen []*function) bool {
	if slices.Contains(seen, fn) {
		return false
	}
	switch {
	case sm.isWorkflow(fn):
		return true
	case fn.parent != nil:
		return sm.inWorkflow(fn.parent, append(seen, fn))
	}
	return len(fn.users) > 0 && every(fn.users, func(user *function) bool { return sm.inWorkflow(user, append(seen, fn)) })
}
