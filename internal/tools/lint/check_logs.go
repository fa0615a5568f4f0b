package lint

import "go/ast"

// logCheck reports stray logging in handlers, and in whatever they run in this package.
type logCheck struct {
	*index
	summaries *summariser
	loggers   loggers
	fixes     fixer
	findings  *findings
}

func (c logCheck) run() {
	seen := map[*function]bool{}
	for _, fn := range c.functions {
		if fn.inHandler(c.summaries.summarise(fn)) {
			c.follow(fn, seen)
		}
	}
}

// follow checks a function, and those that it runs.
func (c logCheck) follow(fn *function, seen map[*function]bool) {
	if seen[fn] {
		return
	}
	seen[fn] = true
	for call := range within[*ast.CallExpr](fn.body) {
		for _, callee := range c.runs(call) {
			c.follow(callee, seen)
		}
		c.checkCall(fn, call)
	}
}

func (c logCheck) checkCall(fn *function, call *ast.CallExpr) {
	const harm = ": its lines carry no invocation, function or event, and the host does not attach them to the invocation. "
	const loggers = "onceward.Logger(ctx) or onceward.Slog(ctx)"
	helpersLogger := c.summaries.ofCall(call).Logs
	switch {
	case c.loggers.logsAstray(fn, call):
		c.findings.reportWithFix(call, strayLog, c.fixes.loggerFix(call), "%s bypasses the invocation's logger"+harm+"Use "+loggers, label(call))
	case helpersLogger != "" && len(c.runs(call)) == 0:
		c.findings.report(call, strayLog, "%s logs with %s"+harm+"Have it use "+loggers, label(call), helpersLogger)
	}
}
