package lint

import (
	"cmp"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
)

// walk checks what a function does after a commit, and fills in its summary.
func (p *program) walk(fn *function) {
	w := &walker{program: p, fn: fn, state: state{values: map[*types.Var]value{}}}
	if w.block(fn.body.List); !w.dead && w.commit != nil {
		fn.summary.Commits = true
	}
	for _, s := range w.sites {
		w.checkFinished(s)
		switch {
		case s.escapes && s.after != nil && !s.Step && !s.excused && fn.role&asTailStep == 0 && !p.inWorkflow(fn, nil):
			w.reportEscape(s)
		case s.fallible && !s.noticed:
			w.checkDropped(s)
		}
	}
	fn.summary.Chain = w.chain()
}

// inTail reports whether the whole function runs after a commit.
func (w *walker) inTail() bool { return w.fn.role&asTailStep != 0 || w.fn.takes(tailType) }

func (w *walker) reportEscape(s *site) {
	line := w.line(s.after.expr)
	const harm = "after the commit on line %d: the caller is told that a stored write failed, and the retry is a duplicate, which runs no tail"
	switch {
	case w.retryIsHarmless(s):
		w.report(s.expr, harmlessError, nil, "this error is returned after the commit on line %d, so the caller is told that a stored write failed. "+
			"Nothing is lost. Make the check or the read inside the commit's closure, and return what you need with onceward.CommitResult", line)
	case !s.Fails:
		w.report(s.expr, errorAfterCommit, nil, "this error is returned "+harm+
			". Make the check inside the commit's closure, or return a refusal from onceward.CommitResult", line)
	case frameworkRoles[w.calleeName(s.call())] == asTailStep:
		w.report(s.call().Fun, errorAfterCommit, nil, "this step's error is passed on "+harm+
			". Return it from the step, which logs it", line)
	default:
		w.report(s.expr, errorAfterCommit, w.tailFix(s), "the error of %s can fail the invocation "+harm+
			". Run it in tail.Do or, if it must not be lost, publish an event in the commit", s.label(), line)
	}
}

// checkDropped reports an ignored error, unless Go programmers usually ignore
// it, as they do the errors of Close, Fprintf and Atoi.
func (w *walker) checkDropped(s *site) {
	call := s.call()
	usesContext := s.Fails && w.passes(call, contextType) && !w.is(w.receiver(call), contextType)
	switch {
	case w.isCallOf(call, "onceward.Sleep", "onceward.PointOfNoReturn"):
		w.report(call.Fun, harmlessError, nil, "the error of %s is dropped. Nothing is lost, since every later step returns it too, "+
			"but the code between them runs when the workflow should have stopped. Return the error", s.label())
	case s.Step && s.Workflow:
		w.report(call.Fun, droppedError, nil, "the error of %s is dropped: if the step fails for good or times out, "+
			"the workflow goes on as if it had succeeded. Return the error", s.label())
	case s.Step:
		w.report(call.Fun, droppedError, nil, "the error of %s is dropped: the work is acknowledged though it may not be stored, and is never retried. Return the error", s.label())
	case s.after == nil && !w.inTail(), s.answers:
	case usesContext && s.Opaque && w.onlyReads(s):
		w.report(call, harmlessError, nil, "the error of %s is dropped. Nothing is lost, since it only reads, but a failure will look like an empty result. Check the error", s.label())
	case s.acts(), usesContext, w.isCommand(s):
		advice := "Run it in tail.Do, which logs a failure with its cost"
		if w.fn.role&asTailStep != 0 {
			advice = "Return it from the step, which logs it with its cost"
		}
		w.report(call, droppedError, w.tailFix(s), "the error of %s is dropped after the commit: nobody will know that its work was lost. %s", s.label(), advice)
	}
}

// isCommand reports whether a call is of the user's own function, and yields only an error.
func (w *walker) isCommand(s *site) bool {
	closes := w.callee(s.call()) != nil && w.callee(s.call()).Name() == "Close"
	return !s.Opaque && len(w.results(s.expr)) == 1 && !closes
}

func (w *walker) goStmt(stmt *ast.GoStmt) {
	w.mentioned(stmt.Call)
	w.fn.summary.Effect = cmp.Or(w.fn.summary.Effect, w.ofCall(stmt.Call).Effect)
	if !w.awaited(stmt) {
		w.spawn(stmt, "this goroutine", w.detachFix(stmt))
	}
}

func (w *walker) spawn(at ast.Node, subject string, fixes []analysis.SuggestedFix) {
	if w.commit == nil && !w.inTail() {
		w.fn.summary.Spawns = true
		return
	}
	w.report(at, goroutineAfterCommit, fixes, "%s outlives the invocation: the host may stop the process once it has the reply, "+
		"and a panic there ends every other invocation. Use tail.Detach, which is awaited and logged", subject)
}

// awaited reports whether a goroutine shares a channel, a pipe or a wait group
// with the code that follows it.
func (w *walker) awaited(stmt *ast.GoStmt) bool {
	return some(anywhere[*ast.Ident](stmt), func(id *ast.Ident) bool {
		v := w.variable(id)
		if v == nil {
			return false
		}
		if _, channel := v.Type().Underlying().(*types.Chan); !channel && !w.is(id, "sync.WaitGroup") {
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
	if on := first.Effect.On; on == second.Effect.On && (on == fileSystem || on == blobStore) {
		return true // Copying a file and deleting the original, for example, is one move.
	}
	if v := w.variable(w.receiver(first.call())); v != nil && v == w.variable(w.receiver(second.call())) {
		return slices.ContainsFunc(first.inputs.data, (*site).acts) // Both use one connection that the step opened.
	}
	// A commit records the effect if both use a name that the step made.
	return second.Commits && !first.Commits && some(anywhere[*ast.Ident](first.expr), func(id *ast.Ident) bool {
		v := w.variable(id)
		return v != nil && w.fn.declaresInBody(v) && !isError(v.Type()) && w.mentions(second.expr, v)
	})
}
