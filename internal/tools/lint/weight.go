package lint

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
)

// weight says how much depends on a value.
type weight int

const (
	harmless weight = iota // only logs, metrics, the text of an error, or whether to snooze
	forTail                // also tail steps, which a duplicate does not run
	decisive               // anything else, such as an answer or a row
)

// weigher follows a value forwards, to say how much depends on it.
type weigher struct {
	*index
	summaries   *summariser
	accesses    accesses
	assignments map[ast.Node]weight // those that have been weighed
}

func newWeigher(summaries *summariser) weigher {
	return weigher{summaries.index, summaries, newAccesses(summaries), map[ast.Node]weight{}}
}

// weigh follows the value of an expression to what it is used for.
func (we weigher) weigh(e ast.Node) weight {
	for child, parent := range we.ancestors(e) {
		call, ok := parent.(*ast.CallExpr)
		if ok && we.weighCall(call) != decisive {
			return we.weighCall(call)
		} else if ok && we.describesError(call, child.(ast.Expr)) {
			return harmless
		}
	}
	for child, parent := range we.ancestors(e) {
		switch n := parent.(type) {
		case *ast.CallExpr:
			if !we.onlyComputes(n) {
				return decisive
			}
		case *ast.AssignStmt, *ast.ValueSpec:
			return we.weighAssigned(n)
		case *ast.IfStmt, *ast.SwitchStmt, *ast.RangeStmt:
			return we.weighBranch(n)
		case *ast.CaseClause:
			return we.weighBranch(we.parents[we.parents[n]])
		case ast.Stmt:
			_, ok := child.(ast.Expr)
			if ok {
				return decisive
			}
		}
	}
	return decisive
}

// weighAssigned weighs the later reads of the variables that a statement sets.
func (we weigher) weighAssigned(assignment ast.Node) (most weight) {
	known, ok := we.assignments[assignment]
	if ok {
		return known
	}
	we.assignments[assignment] = harmless // for a read that leads back here
	defer func() { we.assignments[assignment] = most }()
	for _, w := range we.accesses.writesAt(assignment) {
		if w.v.Kind() != types.LocalVar {
			return decisive
		}
		for _, r := range we.accesses.readsIn(we.declarationOf(assignment)) {
			if r.overlaps(w.place) && r.id.Pos() > assignment.End() && most != decisive {
				most = max(most, we.weigh(r.id))
			}
		}
	}
	return most
}

// weighBranch weighs the statements that an if, a switch or a loop decides about.
// Where a branch leaves the block, those include the rest of the block.
func (we weigher) weighBranch(branch ast.Node) weight {
	s, ok := branch.(*ast.IfStmt)
	if ok && exitOf(s.Body) != nil && we.calls(exitOf(s.Body), "onceward.Snooze") {
		return harmless
	}
	most := we.weighStatement(branch)
	if some(within[*ast.ReturnStmt](branch), always) || some(within[*ast.BranchStmt](branch), always) {
		_, rest := we.siblings(branch)
		for _, s := range rest {
			most = max(most, we.weighStatement(s))
		}
	}
	return most
}

func (we weigher) weighStatement(stmt ast.Node) (most weight) {
	ast.Inspect(stmt, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr:
			if !we.onlyComputes(n) || we.weighCall(n) != decisive {
				most = max(most, we.weighCall(n))
				return false
			}
		case *ast.AssignStmt, *ast.IncDecStmt:
			most = max(most, we.weighAssigned(n))
		case *ast.SendStmt:
			most = decisive
		case *ast.ReturnStmt:
			if !every(n.Results, func(e ast.Expr) bool { return we.isNil(e) || we.isLocalError(e) || we.calls(e, "onceward.Snooze") }) {
				most = decisive
			}
		}
		return most != decisive
	})
	return most
}

// describesError reports whether a call wraps an error, and uses an operand only for its text.
func (we weigher) describesError(call *ast.CallExpr, operand ast.Expr) bool {
	return isError(we.info.TypeOf(call)) && !isError(we.info.TypeOf(operand)) && we.onlyComputes(call) && slices.ContainsFunc(call.Args, we.isLocalError)
}

func (we weigher) isLocalError(e ast.Expr) bool {
	v := we.variable(e)
	return v != nil && !isGlobal(v) && isError(v.Type())
}

// observers are the prefixes of the calls that only log or measure.
var observers = []string{"log.", "log/slog.", "fmt.Print", "expvar.", "go.uber.org/zap", "go.opentelemetry.io/", "github.com/prometheus/"}

func (we weigher) weighCall(call *ast.CallExpr) weight {
	name := we.calleeName(call)
	switch {
	case name == "onceward.Snooze", slices.ContainsFunc(observers, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		return harmless
	case we.passes(call, tailType):
		return forTail
	}
	return decisive
}

// onlyComputes reports whether a call is made for its result alone.
func (we weigher) onlyComputes(call *ast.CallExpr) bool {
	_, resultUnused := we.parents[call].(*ast.ExprStmt)
	does := we.summaries.ofCall(call)
	return !resultUnused && !does.Step && does.Effect.On == "" && !we.passes(call, contextType, txType, writerType)
}
