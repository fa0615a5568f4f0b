package lint

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/types"
	"slices"
)

// This file is the half of the walker that evaluates expressions and calls.

// react notes that the branch does something, so the failure that led to it is not ignored.
func (w *walker) react() { notice(value{errors: w.failing}) }

// use evaluates an expression whose value is passed on.
func (w *walker) use(e ast.Expr) value {
	held := w.eval(e)
	notice(held)
	return held
}

func (w *walker) eval(top ast.Expr) (held value) {
	if top == nil {
		return held
	}
	ast.Inspect(top, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr:
			held = held.with(w.call(n))
			return false
		case *ast.FuncLit:
			held = held.with(value{data: w.mentioned(n).data})
			return false
		case *ast.Ident:
			held = held.with(w.values[w.variable(n)])
			w.commitBefore[n] = w.commit
		}
		return true
	})
	return held
}

// mentioned returns what the variables under a node hold. It is for code that does not
// run in place, such as a literal, a deferred call or a goroutine.
func (w *walker) mentioned(node ast.Node) (held value) {
	for id := range anywhere[*ast.Ident](node) {
		held = held.with(w.values[w.variable(id)])
		w.commitBefore[id] = w.commit
	}
	notice(held)
	return held
}

func (w *walker) newSite(e ast.Expr, does summary, inputs value) *site {
	s := &site{summary: does, expr: e, statement: w.statement, inputs: inputs, after: w.commit}
	fromResult := slices.ContainsFunc(inputs.data, isStep)
	s.Fails = s.Fails || s.acts()
	if !s.Fails {
		s.excused = w.decided || fromResult // The error is a refusal that follows from a step's result.
	} else {
		s.computes = !s.acts() && !w.passes(s.call(), contextType)
		s.excused = s.computes && fromResult // The call only works on a step's result, as an encoder does.
	}
	w.sites = append(w.sites, s)
	return s
}

func (w *walker) call(call *ast.CallExpr) value {
	inputs := w.use(call.Fun)
	for _, arg := range call.Args {
		inputs = inputs.with(w.use(arg))
	}
	w.react()
	if w.isCallOf(call, "panic") {
		w.escape(inputs)
		w.dead = true
		return value{}
	}
	s := w.newSite(call, w.summaries.ofCall(call), inputs)
	s.fallible = w.yieldsError(call)
	if w.isCallOf(call, "onceward.Snooze") {
		s.excused = true
		w.snoozes = append(w.snoozes, snooze{w.fn, call, w.passed})
	}
	s.answers = w.passes(call, writerType) || slices.ContainsFunc(inputs.data, func(s *site) bool { return s.answers })
	if s.answers {
		w.answer(call, inputs)
		s.excused = s.excused || !s.acts()
	}
	w.advance(s)

	result := value{errors: w.errorsOf(s), data: union(inputs.data, []*site{s})}
	w.storeOutputs(s, value{data: result.data})
	if isError(w.info.TypeOf(call)) && len(result.errors) > 0 {
		result.data = nil
	}
	return result
}

// errorsOf returns the calls whose error a call yields. One that only passes on another's is no longer fallible itself.
func (w *walker) errorsOf(s *site) []*site {
	takesError := slices.ContainsFunc(s.call().Args, func(e ast.Expr) bool { return isError(w.info.TypeOf(e)) })
	wraps := (takesError || len(s.inputs.errors) > 0) && !s.acts() && !s.Step
	switch {
	case !s.fallible, wraps:
		s.fallible = false
		return s.inputs.errors
	case w.isCallOf(s.expr, "onceward.Snooze"):
		return []*site{s} // It asks for another try, and does not pass on the failure that led to it.
	case !s.Fails && len(w.failing) > 0:
		s.fallible = false
		return w.failing // A new error on a failure's branch stands for that failure.
	}
	return []*site{s}
}

// yieldsError reports whether a call returns an error, or an iterator that yields them.
func (w *walker) yieldsError(call *ast.CallExpr) bool {
	fun := w.info.Types[call.Fun]
	if fun.IsBuiltin() {
		return false
	}
	named, ok := w.info.TypeOf(call).(*types.Named)
	if ok && typeName(named) == "iter.Seq2" {
		return isError(named.TypeArgs().At(1))
	}
	return slices.ContainsFunc(w.results(call), isError)
}

// advance moves the state past a call.
func (w *walker) advance(s *site) {
	w.passed = append(slices.Clip(w.passed), s)
	w.does.Step = w.does.Step || s.Step
	w.does.Effect = cmp.Or(w.does.Effect, s.Effect)
	if s.Spawns {
		w.spawn(s.expr)
	}
	if s.acts() {
		for _, input := range s.inputs.data {
			input.consumed = true
		}
		if len(w.failing) == 0 { // A fallback is not independent of the effect that failed.
			s.earlier = w.effects
			w.effects = union(w.effects, []*site{s})
		}
	}
	if s.Step {
		// A further step may fail the invocation, and so may the guards and reads that it needs.
		for _, before := range w.sites {
			before.excused = before.excused || !before.acts() || before.consumed || slices.Contains(s.inputs.data, before)
		}
		w.failing = nil
	}
	if s.Commits {
		// A commit inside a branch may record a refusal, so the branch may go on to return that refusal.
		w.commit = s
		w.decided = w.depth > 0
	}
}

// storeOutputs accounts for the variables that a call sets through a pointer or a closure.
func (w *walker) storeOutputs(s *site, result value) {
	set := func(target ast.Expr) {
		v, _ := w.base(target)
		if v == nil {
			return
		}
		held := result
		if isError(v.Type()) && frameworkRoles[w.calleeName(s.call())] == asTailStep {
			held = value{errors: []*site{s}} // A tail step passes its error out through a variable.
		} else if isError(v.Type()) {
			held.errors = s.inputs.errors // The call copies an error, as errors.As does.
		}
		w.values[v] = w.values[v].with(held)
	}
	for _, arg := range s.call().Args {
		target := withoutAddress(arg)
		if target != arg {
			set(target)
		}
	}
	for _, callback := range w.callbacks(s.call()) {
		for _, fn := range w.local(callback) {
			for assignment := range anywhere[*ast.AssignStmt](fn.body) {
				for _, target := range assignment.Lhs {
					set(target)
				}
			}
		}
		receiver := w.receiver(s.call())
		if receiver != nil && s.Step {
			set(receiver) // The receiver is a group, whose Wait returns the steps' error.
		}
	}
}

// answer notes the errors that a call passes on to an HTTP caller.
func (w *walker) answer(call *ast.CallExpr, inputs value) {
	for _, s := range inputs.data {
		s.excused = s.excused || s.computes // The call only encodes the answer.
	}
	for _, arg := range call.Args {
		c := w.info.Types[arg].Value
		if c != nil && c.Kind() == constant.Int {
			status, _ := constant.Int64Val(c)
			if status >= 200 && status < 400 {
				return
			} else if status >= 400 && status < 600 {
				w.escape(value{errors: w.failing})
			}
		}
	}
	w.escape(inputs)
}

func (w *walker) escape(held value) {
	for _, s := range held.errors {
		s.escapes = true
		s.noticed = true
		w.does.Fails = w.does.Fails || s.Fails
	}
}

func (w *walker) returnStmt(ret *ast.ReturnStmt) {
	w.commitBefore[ret] = w.commit
	succeeds := true
	returned := func(t types.Type, held value) {
		if isError(t) {
			w.escape(held)
			succeeds = len(held.errors) == 0 || len(w.failing) == 0 && slices.ContainsFunc(held.errors, func(s *site) bool { return s.Fails })
			return
		}
		notice(held)
		for _, s := range held.data {
			s.consumed = true
		}
	}
	if len(ret.Results) == 0 {
		for v := range w.fn.sig.Results().Variables() {
			returned(v.Type(), w.values[v])
		}
	}
	for _, e := range ret.Results {
		held := w.eval(e)
		if w.namesError(e) {
			held.errors = w.failing
			if len(w.failing) == 0 {
				held.errors = []*site{w.newSite(e, summary{}, held)}
			}
		}
		if !w.isNil(e) {
			w.react()
		}
		for _, t := range w.results(e) {
			returned(t, held)
		}
	}
	w.does.Commits = w.does.Commits || succeeds && w.commit != nil
	w.dead = true
}

// namesError reports whether e is a sentinel error, or a literal one that wraps no other.
func (w *walker) namesError(e ast.Expr) bool {
	if !isError(w.info.TypeOf(e)) {
		return false
	}
	e = withoutAddress(e)
	literal, ok := e.(*ast.CompositeLit)
	if ok {
		return !some(within[*ast.Ident](literal), func(id *ast.Ident) bool {
			return w.variable(id) != nil && isError(w.variable(id).Type())
		})
	}
	return isGlobal(w.variable(e))
}

func (w *walker) goStmt(stmt *ast.GoStmt) {
	w.mentioned(stmt.Call)
	w.does.Effect = cmp.Or(w.does.Effect, w.summaries.ofCall(stmt.Call).Effect)
	if !w.awaited(stmt) {
		w.spawn(stmt)
	}
}

// spawn notes a goroutine that nothing waits for. Before any commit, it is for the caller to judge.
func (w *walker) spawn(at ast.Node) {
	if w.commit == nil && !w.fn.inTail() {
		w.does.Spawns = true
		return
	}
	w.unawaited = append(w.unawaited, at)
}

// awaited reports whether a goroutine shares a channel, a pipe or a wait group
// with the code that follows it.
func (w *walker) awaited(stmt *ast.GoStmt) bool {
	return some(anywhere[*ast.Ident](stmt), func(id *ast.Ident) bool {
		v := w.variable(id)
		if v == nil {
			return false
		}
		_, channel := v.Type().Underlying().(*types.Chan)
		if !channel && !w.is(id, "sync.WaitGroup") {
			return w.is(id, "io.PipeWriter", "io.PipeReader")
		}
		return some(anywhere[ast.Node](w.fn.body), func(node ast.Node) bool {
			deferred, _ := node.(*ast.DeferStmt)
			outside := node.Pos() > stmt.End() || deferred != nil && deferred.End() < stmt.Pos()
			return outside && w.mentions(node, v)
		})
	})
}

// chain names two independent effects that run one after the other, if there are any.
// An effect is independent if no later effect, branch or result uses what it returns.
func (w *walker) chain() []string {
	var acting []*site
	for _, second := range w.sites {
		for _, first := range second.earlier {
			if !first.consumed && !second.consumed && !w.related(first, second) {
				return []string{first.label(), second.label()}
			}
		}
		if second.acts() {
			acting = append(acting, second)
		}
	}
	if len(acting) == 1 && w.fn.parent != nil {
		return acting[0].Chain // The literal only calls a helper, so it has that helper's chain.
	}
	return nil
}

// related reports whether two effects are parts of one, though no result passes between them.
func (w *walker) related(first, second *site) bool {
	on := first.Effect.On
	if on == second.Effect.On && (on == fileSystem || on == blobStore) {
		return true // Copying a file and deleting the original, for example, is one move.
	}
	v := w.variable(w.receiver(first.call()))
	if v != nil && v == w.variable(w.receiver(second.call())) {
		return slices.ContainsFunc(first.inputs.data, (*site).acts) // Both use one connection that the step opened.
	}
	// A commit records the effect if both use a name that the step made.
	return second.Commits && !first.Commits && some(anywhere[*ast.Ident](first.expr), func(id *ast.Ident) bool {
		v := w.variable(id)
		return v != nil && w.fn.declaresInBody(v) && !isError(v.Type()) && w.mentions(second.expr, v)
	})
}
