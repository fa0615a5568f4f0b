package lint

import (
	"cmp"
	"go/ast"
	"go/types"
	"slices"
)

// summary is what a caller needs to know of a function. It is exported as an analysis
// fact, which is how a helper is followed from another package.
type summary struct {
	Commits bool     // it can succeed having committed
	Step    bool     // it takes an idempotent step, so its error may fail the invocation
	Fails   bool     // it can fail by itself, rather than only make or wrap an error
	Spawns  bool     // it leaves a goroutine running
	Opaque  bool     // its body is not read, so its results may hold any of its operands
	Effect  effect   // its first outside effect
	Chain   []string // two independent effects that it has in a row
	Logs    string   // a logger other than the invocation's that it writes to
	Returns []flow   // where its results come from
	Keys    []source // the parameters that choose the partition of a commit, or the name of a step

	Outputs   []output  // the parameters through which it changes its caller's variables
	Names     []namedBy // the names that it always uses
	OnlyReads bool      // it takes a Tx and stages nothing
	Changes   bool      // it takes a Tx and always stages something
	Finishes  bool      // it always calls Finish, unless it fails
	OwnDB     bool      // it calls onceward.DB

	Workflow bool    // it takes a step that only a workflow can, or notes an Undo
	Restarts bool    // it calls Restart
	Closures []int   // the parameters that it runs only inside a step
	Hazard   *hazard // a mistake that it makes if a workflow calls it
}

type effect struct {
	On   string // empty for no effect
	Call string
}

// AFact marks summary as an analysis.Fact.
func (*summary) AFact() {}

// absorb adds what another function does, which this one calls or may be.
func (s *summary) absorb(other summary) {
	s.Commits, s.Step, s.Fails = s.Commits || other.Commits, s.Step || other.Step, s.Fails || other.Fails
	s.Workflow = s.Workflow || other.Workflow
	s.Restarts = s.Restarts || other.Restarts
	s.Effect, s.Logs = cmp.Or(s.Effect, other.Effect), cmp.Or(s.Logs, other.Logs)
}

// either summarises a call that goes to one of several functions.
func either(all []summary) (s summary) {
	if len(all) == 1 {
		return all[0]
	}
	for _, one := range all {
		s.absorb(one)
		s.Returns, s.Keys = append(s.Returns, one.Returns...), append(s.Keys, one.Keys...)
	}
	return s
}

// summarise returns a function's summary. The first call also checks the function.
// If the function is recursive, its calls of itself see the summary as it is so far.
func (p *program) summarise(fn *function) summary {
	if fn.summary == nil {
		fn.summary = new(summary)
		p.summariseWorkflow(fn)
		p.walk(fn)
		p.summariseWrites(fn)
		p.summariseNames(fn)
		fn.summary.OnlyReads = fn.takes(txType) && !p.stages(fn.body)
		fn.summary.Changes = fn.takes(txType) && p.neverSucceedsWithout(fn, p.changes)
		fn.summary.Finishes = p.neverSucceedsWithout(fn, p.finishes)
		fn.summary.OwnDB = some(anywhere[*ast.CallExpr](fn.body), func(call *ast.CallExpr) bool { return p.ofCall(call).OwnDB })
		fn.summary.Returns = p.returned(fn)
		fn.summary.Keys = p.checkPartitions(fn)
		fn.summary.Logs = p.strayLogger(fn)
	}
	return *fn.summary
}

// exportSummaries gives a fact to every function that another package can call.
// A function without a fact is therefore known to be a library's.
func (p *program) exportSummaries() {
	for _, obj := range p.info.Defs {
		if fn, ok := obj.(*types.Func); ok && fn.Exported() && !p.inTest(fn) {
			s := p.ofObject(fn)
			p.pass.ExportObjectFact(fn, &s)
		}
	}
}

func (p *program) ofObject(fn *types.Func) (s summary) {
	switch receiver := fn.Signature().Recv(); {
	case p.declared[fn] != nil:
		return p.summarise(p.declared[fn])
	case fn.Pkg() == p.pass.Pkg && receiver != nil && types.IsInterface(receiver.Type()):
		return p.ofInterfaceMethod(fn)
	case fn.Pkg() != nil && p.pass.ImportObjectFact(fn, &s):
		return s
	}
	return judge(fn)
}

// ofInterfaceMethod summarises a method by the implementations that its package can see.
func (p *program) ofInterfaceMethod(method *types.Func) summary {
	if s, ok := p.abstract[method]; ok {
		return s
	}
	p.abstract[method] = summary{}
	iface, _ := method.Signature().Recv().Type().Underlying().(*types.Interface)
	var all []summary
	for _, pkg := range append(slices.Clip(p.pass.Pkg.Imports()), p.pass.Pkg) {
		for _, name := range pkg.Scope().Names() {
			t, ok := pkg.Scope().Lookup(name).Type().(*types.Named)
			if !ok || t.Obj().Name() != name || t.TypeParams() != nil || types.IsInterface(t) || p.inTest(t.Obj()) {
				continue
			}
			if pointer := types.NewPointer(t); types.Implements(pointer, iface) {
				found, _, _ := types.LookupFieldOrMethod(pointer, false, method.Pkg(), method.Name())
				// A *sql.DB fits the interface that sqlc generates, but so does tx.SQL(), so a call is not taken for an effect.
				if s := p.ofObject(found.(*types.Func).Origin()); !s.Opaque || s.Effect.On != database {
					all = append(all, s)
				}
			}
		}
	}
	if len(all) == 0 {
		all = append(all, judgeUnknown(method.Signature(), method.Name()))
	}
	p.abstract[method] = either(all)
	return p.abstract[method]
}

// ofValue summarises the functions that an expression may stand for, if any is known.
func (p *program) ofValue(e ast.Expr) (summary, bool) {
	var all []summary
	for _, t := range p.targets(e) {
		if t.local != nil {
			all = append(all, p.summarise(t.local))
		} else {
			all = append(all, p.ofObject(t.object))
		}
	}
	return either(all), len(all) > 0
}

// ofCall summarises a call, with the functions that it is given to run.
func (p *program) ofCall(call *ast.CallExpr) summary {
	sig := signature(p.info.TypeOf(call.Fun))
	if fun := p.info.Types[call.Fun]; sig == nil || fun.IsType() || fun.IsBuiltin() {
		return summary{Opaque: true}
	}
	s, known := p.ofValue(call.Fun)
	if !known {
		s = p.ofUnknownValue(call, sig)
	}
	if p.isConsole(p.receiver(call)) {
		s.Effect = effect{}
	}
	given := frameworkRoles[p.calleeName(call)]
	for _, callback := range p.callbacks(call) {
		runs, _ := p.ofValue(callback)
		switch {
		case given == asClosure, p.calleeName(call) == "onceward.Undo":
			s.Finishes = runs.Finishes
		case given == asTailStep:
			s.Effect = cmp.Or(s.Effect, runs.Effect)
		default:
			s.absorb(runs)
		}
	}
	return s
}

func (p *program) ofUnknownValue(call *ast.CallExpr, sig *types.Signature) summary {
	if sig.Params().Len() == 0 && sig.Results().Len() == 1 && typeName(lastResult(sig)) == "time.Time" {
		return summary{Returns: []flow{{At: "0", From: source{Call: label(call)}}}} // It is an injected clock.
	}
	if v := p.variable(call.Fun); v != nil && v.Kind() == types.ParamVar {
		return summary{Fails: true} // It is a callback, which is accounted for where it is passed.
	}
	return judgeUnknown(sig, label(call))
}

// callbacks returns the arguments that a call can be expected to run. A function
// that needs a context, given to a call that has none, is only being registered.
func (p *program) callbacks(call *ast.CallExpr) (found []ast.Expr) {
	hasContext := p.passes(call, contextType, tailType, "net/http.Request")
	for _, arg := range call.Args {
		sig := signature(p.info.TypeOf(arg))
		if sig != nil && frameworkRoles[p.calleeName(call)] != asHandler && (hasContext || !takes(sig, contextType, "net/http.Request")) {
			found = append(found, arg)
		}
	}
	return found
}

// isConsole reports whether e is os.Stdout or os.Stderr.
func (p *program) isConsole(e ast.Expr) bool {
	v := p.variable(e)
	return isGlobal(v) && (qualified(v) == "os.Stdout" || qualified(v) == "os.Stderr")
}
