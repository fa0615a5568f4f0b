package lint

import (
	"go/ast"
	"slices"
	"strings"
)

// afterCheck reports what goes wrong after a commit: an error that reaches the caller
// or is dropped, a step after Finish, and a goroutine that nothing waits for.
type afterCheck struct {
	*index
	summaries *summariser
	fixes     fixer
	findings  *findings
	*trail
}

func (c afterCheck) run() {
	for _, s := range c.sites {
		c.checkFinished(s)
		switch {
		case c.failsAfterCommit(s):
			c.reportEscape(s)
		case s.fallible && !s.noticed:
			c.checkDropped(s)
		}
	}
	for _, at := range c.unawaited {
		c.reportGoroutine(at)
	}
}

// failsAfterCommit reports whether a site's error tells the caller that a stored write has failed.
func (c afterCheck) failsAfterCommit(s *site) bool {
	if !s.escapes || s.after == nil || s.Step || s.excused {
		return false
	}
	return c.fn.role&asTailStep == 0 && !c.summaries.inWorkflow(c.fn, nil)
}

func (c afterCheck) reportGoroutine(at ast.Node) {
	const harm = "outlives the invocation: the host may stop the process once it has the reply, " +
		"and a panic there ends every other invocation. Use tail.Detach, which is awaited and logged"
	switch at := at.(type) {
	case *ast.GoStmt:
		c.findings.reportWithFix(at, goroutineAfterCommit, c.fixes.detachFix(at), "this goroutine "+harm)
	case *ast.CallExpr:
		c.findings.report(at, goroutineAfterCommit, "%s starts a goroutine that "+harm, label(at))
	}
}

func (c afterCheck) reportEscape(s *site) {
	line := c.line(s.after.expr)
	const harm = "after the commit on line %d: the caller is told that a stored write failed, and the retry is a duplicate, which runs no tail"
	switch {
	case c.retryIsHarmless(s):
		c.findings.report(s.expr, harmlessError, "this error is returned after the commit on line %d, so the caller is told that a stored write failed. "+
			"Nothing is lost. Make the check or the read inside the commit's closure, and return what you need with onceward.CommitResult", line)
	case !s.Fails:
		c.findings.report(s.expr, errorAfterCommit, "this error is returned "+harm+
			". Make the check inside the commit's closure, or return a refusal from onceward.CommitResult", line)
	case frameworkRoles[c.calleeName(s.call())] == asTailStep:
		c.findings.report(s.call().Fun, errorAfterCommit, "this step's error is passed on "+harm+
			". Return it from the step, which logs it", line)
	default:
		c.findings.reportWithFix(s.expr, errorAfterCommit, c.fixes.tailFix(c.fn, s), "the error of %s can fail the invocation "+harm+
			". Run it in tail.Do or, if it must not be lost, publish an event in the commit", s.label(), line)
	}
}

// checkDropped reports an ignored error, unless Go programmers usually ignore
// it, as they do the errors of Close, Fprintf and Atoi.
func (c afterCheck) checkDropped(s *site) {
	call := s.call()
	usesContext := s.Fails && c.passes(call, contextType) && !c.is(c.receiver(call), contextType)
	switch {
	case c.isCallOf(call, "onceward.Sleep", "onceward.PointOfNoReturn"):
		c.findings.report(call.Fun, harmlessError, "the error of %s is dropped. Nothing is lost, since every later step returns it too, "+
			"but the code between them runs when the workflow should have stopped. Return the error", s.label())
	case s.Step && s.Workflow:
		c.findings.report(call.Fun, droppedError, "the error of %s is dropped: if the step fails for good or times out, "+
			"the workflow goes on as if it had succeeded. Return the error", s.label())
	case s.Step:
		c.findings.report(call.Fun, droppedError, "the error of %s is dropped: the work is acknowledged though it may not be stored, and is never retried. Return the error", s.label())
	case s.after == nil && !c.fn.inTail(), s.answers:
	case usesContext && s.Opaque && c.onlyReads(s):
		c.findings.report(call, harmlessError, "the error of %s is dropped. Nothing is lost, since it only reads, but a failure will look like an empty result. Check the error", s.label())
	case s.acts(), usesContext, c.isCommand(s):
		advice := "Run it in tail.Do, which logs a failure with its cost"
		if c.fn.role&asTailStep != 0 {
			advice = "Return it from the step, which logs it with its cost"
		}
		c.findings.reportWithFix(call, droppedError, c.fixes.tailFix(c.fn, s), "the error of %s is dropped after the commit: nobody will know that its work was lost. %s", s.label(), advice)
	}
}

// isCommand reports whether a call is of the user's own function, and yields only an error.
func (c afterCheck) isCommand(s *site) bool {
	closes := c.callee(s.call()) != nil && c.callee(s.call()).Name() == "Close"
	return !s.Opaque && len(c.results(s.expr)) == 1 && !closes
}

// checkFinished reports a step that follows the commit which ended its job.
func (c afterCheck) checkFinished(step *site) {
	commit := step.after
	if !step.Step || commit == nil || !commit.Finishes {
		return
	}
	// A helper may have caught its commit's refusal, and said so in a result.
	if commit.consumed && frameworkRoles[c.calleeName(commit.call())] != asClosure {
		return
	}
	c.findings.report(step.call().Fun, stepAfterFinish, "%s comes after the commit on line %d, which calls Finish: if the process dies in between, "+
		"the job is done and this step is never taken. Move Finish to the last commit, or remove it and let the handler's return end the job",
		step.label(), c.line(commit.expr))
}

// onlyReads reports whether a site is known to change nothing outside the process.
// A library's call that takes a context may do anything, unless it is Onceward's or a query.
func (c afterCheck) onlyReads(s *site) bool {
	if s.acts() {
		return false
	}
	if !s.Fails || !s.Opaque || s.computes {
		return true
	}
	name := c.calleeName(s.call())
	return strings.HasPrefix(name, "onceward.") || strings.HasPrefix(name, "database/sql.")
}

// retryIsHarmless reports whether the function can fail at a site, after its commit, and run
// again with nothing lost or doubled: it has no effect but its steps, and no tail is still to come.
func (c afterCheck) retryIsHarmless(at *site) bool {
	hasEffect := func(s *site) bool {
		inTail := s.call() != nil && c.passes(s.call(), tailType) // a duplicate does not repeat it
		return s.Effect.On != "" && !s.Step && !inTail
	}
	tailToCome := func(id *ast.Ident) bool {
		v := c.variable(id)
		return v != nil && v.Name() != "_" && typeName(v.Type()) == tailType && (id.Pos() > at.expr.Pos() || !c.fn.declaresInBody(v))
	}
	return c.onlyReads(at) && !slices.ContainsFunc(c.sites, hasEffect) && !some(anywhere[*ast.Ident](c.fn.body), tailToCome)
}
