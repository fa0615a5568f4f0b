package lint

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// fixer writes the mechanical fixes. Each of its methods returns none where it could change what the code does.
type fixer struct{ *index }

func fix(message string, edits ...analysis.TextEdit) []analysis.SuggestedFix {
	return []analysis.SuggestedFix{{Message: message, TextEdits: edits}}
}

func edit(from, to token.Pos, text string) analysis.TextEdit {
	return analysis.TextEdit{Pos: from, End: to, NewText: []byte(text)}
}

// inScope returns the name of the innermost object visible at a position that matches, or "".
func (fx fixer) inScope(at token.Pos, match func(types.Object) bool) string {
	innermost := fx.pkg.Scope().Innermost(at)
	for scope := innermost; scope != nil && scope != fx.pkg.Scope(); scope = scope.Parent() {
		var latest types.Object
		for _, name := range scope.Names() {
			_, obj := innermost.LookupParent(name, at)
			if obj != nil && obj.Parent() == scope && match(obj) && (latest == nil || obj.Pos() > latest.Pos()) {
				latest = obj
			}
		}
		if latest != nil {
			return latest.Name()
		}
	}
	return ""
}

func (fx fixer) variableOf(typ string, at token.Pos) string {
	return fx.inScope(at, func(obj types.Object) bool {
		_, ok := obj.(*types.Var)
		return ok && typeName(obj.Type()) == typ
	})
}

func (fx fixer) importOf(path string, at token.Pos) string {
	return fx.inScope(at, func(obj types.Object) bool {
		name, ok := obj.(*types.PkgName)
		return ok && name.Imported().Path() == path
	})
}

// withContext writes a call of the framework that starts with the context in scope, or returns "".
func (fx fixer) withContext(at token.Pos, function, rest string) string {
	pkg := fx.importOf(root, at)
	ctx := fx.variableOf(contextType, at)
	request := fx.variableOf("net/http.Request", at)
	if ctx == "" && request != "" {
		ctx = request + ".Context()"
	}
	if pkg == "" || ctx == "" {
		return ""
	}
	return fmt.Sprintf("%s.%s(%s%s)", pkg, function, ctx, rest)
}

// openStep writes a tail step up to its body, or returns "". It leaves the cost
// empty, so that the empty-text check asks a person to write it.
func (fx fixer) openStep(method, name string, at token.Pos) string {
	tail := fx.variableOf(tailType, at)
	pkg := fx.importOf("context", at)
	if tail == "" || pkg == "" {
		return ""
	}
	return fmt.Sprintf("%s.%s(%q, \"\", func(%s %s.Context) error {\n", tail, method, name, cmp.Or(fx.variableOf(contextType, at), "_"), pkg)
}

// tailFix makes a tail step of a statement that is no more than a call and the handling of its error.
func (fx fixer) tailFix(in *function, s *site) []analysis.SuggestedFix {
	stmt := s.statement
	call := s.call()
	open := fx.openStep("Do", s.label(), stmt.Pos())
	if open == "" || in.role&asTailStep != 0 || len(fx.results(call)) != 1 || !isError(fx.info.TypeOf(call)) || fx.takesAddress(call) {
		return nil
	}
	alone := func(assignment ast.Stmt) bool {
		a, ok := assignment.(*ast.AssignStmt)
		return ok && len(a.Rhs) == 1 && a.Rhs[0] == call && (a.Tok == token.DEFINE || types.ExprString(a.Lhs[0]) == "_")
	}
	closing := "\n})"
	simple := false
	switch stmt := stmt.(type) {
	case *ast.ExprStmt:
		simple = stmt.X == call
	case *ast.AssignStmt:
		simple = stmt.Tok == token.ASSIGN && alone(stmt)
	case *ast.ReturnStmt:
		closing = "\n})\nreturn nil"
		simple = len(stmt.Results) == 1 && stmt.Results[0] == call
	case *ast.IfStmt:
		test, _ := stmt.Cond.(*ast.BinaryExpr)
		if test != nil && test.Op == token.NEQ && fx.isNil(test.Y) && alone(stmt.Init) && stmt.Else == nil && len(stmt.Body.List) == 1 {
			_, simple = stmt.Body.List[0].(*ast.ReturnStmt)
		}
	}
	if !simple {
		return nil
	}
	return fix("Make it a tail step", edit(stmt.Pos(), call.Pos(), open+"return "), edit(call.End(), stmt.End(), closing))
}

// takesAddress reports whether a call fills a variable, which later code would use unfilled if the step failed.
func (fx fixer) takesAddress(call *ast.CallExpr) bool {
	return slices.ContainsFunc(call.Args, func(arg ast.Expr) bool {
		return withoutAddress(arg) != arg && fx.variable(withoutAddress(arg)) != nil
	})
}

// detachFix turns a go statement into a detached step.
func (fx fixer) detachFix(stmt *ast.GoStmt) []analysis.SuggestedFix {
	call := stmt.Call
	literal, ok := call.Fun.(*ast.FuncLit)
	if ok {
		open := fx.openStep("Detach", "background", stmt.Pos())
		if open == "" || len(call.Args) > 0 || len(slices.Collect(within[*ast.ReturnStmt](literal.Body))) > 0 || len(literal.Body.List) == 0 {
			return nil
		}
		closing := "return nil\n})"
		if fx.fset.Position(literal.Body.Rbrace).Line == fx.fset.Position(literal.Body.Lbrace).Line {
			closing = "\n" + closing
		}
		return fix("Make it a detached tail step",
			edit(stmt.Pos(), literal.Body.Lbrace+1, strings.TrimSuffix(open, "\n")), edit(literal.Body.Rbrace, stmt.End(), closing))
	}
	open := fx.openStep("Detach", label(call), stmt.Pos())
	closing := "\nreturn nil\n})"
	results := fx.results(call)
	switch {
	case open == "", len(results) > 1:
		return nil
	case len(results) == 1 && isError(results[0]):
		open += "return "
		closing = "\n})"
	}
	return fix("Make it a detached tail step", edit(stmt.Pos(), call.Pos(), open), edit(call.End(), call.End(), closing))
}

// stableIDFix replaces a library's random text with a stable id.
func (fx fixer) stableIDFix(random *ast.CallExpr, from source) []analysis.SuggestedFix {
	if random == nil || fx.calleeName(random) != from.Call || len(random.Args) > 0 || !types.Identical(fx.info.TypeOf(random), types.Typ[types.String]) {
		return nil
	}
	// Two stable ids of one name are equal, so each that a loop makes needs a name of its own.
	for _, parent := range fx.ancestors(random) {
		if isLoop(parent) {
			return nil
		}
	}
	stable := fx.withContext(random.Pos(), "StableID", `, "partition"`)
	if stable == "" {
		return nil
	}
	return fix("Use a stable id", edit(random.Pos(), random.End(), stable))
}

// loggerFix sends a line to the invocation's logger.
func (fx fixer) loggerFix(call *ast.CallExpr) []analysis.SuggestedFix {
	logger := fx.withContext(call.Pos(), "Logger", "")
	slogger := fx.withContext(call.Pos(), "Slog", "")
	sel, ok := call.Fun.(*ast.SelectorExpr)
	if logger == "" || !ok {
		return nil
	}
	replace := func(node ast.Node, text string) []analysis.SuggestedFix {
		return fix("Use the invocation's logger", edit(node.Pos(), node.End(), text))
	}
	global, ok := sel.X.(*ast.CallExpr)
	if ok {
		own := map[string]string{"go.uber.org/zap.L": logger, "go.uber.org/zap.S": logger + ".Sugar()", "log/slog.Default": slogger}
		text := own[fx.calleeName(global)]
		if text != "" {
			return replace(global, text)
		}
	}
	owner := strings.TrimSuffix(fx.calleeName(call), "."+sel.Sel.Name)
	switch {
	case owner == "log/slog":
		return replace(sel.X, slogger)
	case (owner == "log" || owner == "fmt") && strings.HasPrefix(sel.Sel.Name, "Print"):
		return replace(sel, logger+".Sugar().Info"+strings.TrimPrefix(sel.Sel.Name, "Print"))
	}
	return nil
}
