package lint

import (
	"go/ast"
	"slices"
	"strings"
)

var (
	loggerTypes = []string{"log.Logger", "log/slog.Logger", "go.uber.org/zap.Logger", "go.uber.org/zap.SugaredLogger"}
	logVerbs    = []string{"Print", "Debug", "Info", "Warn", "Error", "DPanic", "Panic", "Fatal", "Log"}
)

// loggers tells the invocation's logger from any other.
type loggers struct{ *index }

func (lg loggers) logsAstray(fn *function, call *ast.CallExpr) bool {
	name := lg.calleeName(call)
	dot := strings.LastIndex(name, ".")
	owner := name[:max(dot, 0)]
	verb := name[dot+1:]
	switch {
	case name == "print", name == "println":
		return true
	case owner == "fmt" && strings.HasPrefix(verb, "Fprint"):
		return lg.isConsole(call.Args[0])
	case owner == "fmt":
		return strings.HasPrefix(verb, "Print")
	case !slices.ContainsFunc(logVerbs, func(prefix string) bool { return strings.HasPrefix(verb, prefix) }):
		return false
	}
	return owner == "log" || owner == "log/slog" || slices.Contains(loggerTypes, owner) && lg.predatesInvocation(fn, lg.receiver(call), 0)
}

// predatesInvocation reports whether a logger is a global one, or one that a
// handler was built with. One that is passed in may well be the invocation's.
func (lg loggers) predatesInvocation(fn *function, logger ast.Expr, depth int) bool {
	if depth > 8 {
		return false
	}
	call, ok := ast.Unparen(logger).(*ast.CallExpr)
	if ok {
		receiver := lg.receiver(call)
		if receiver != nil && lg.is(receiver, loggerTypes...) {
			return lg.predatesInvocation(fn, receiver, depth+1)
		}
		return lg.isCallOf(call, "go.uber.org/zap.L", "go.uber.org/zap.S", "log/slog.Default", "log.Default")
	}
	v, path := lg.base(logger)
	if v == nil || isGlobal(v) {
		return v != nil
	}
	for entry := fn; entry != nil; entry = entry.parent {
		if entry.isEntry() && (!entry.declares(v) || v == entry.sig.Recv()) {
			return true
		}
	}
	return path == "" && lg.resolve(logger) != logger && lg.predatesInvocation(fn, lg.resolve(logger), depth+1)
}
