package lint

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
)

// walker follows one function's paths from top to bottom. It takes each loop
// only once, so the work before a commit in a loop does not count as coming after the previous turn's commit.
type walker struct {
	*index
	summaries *summariser
	does      *summary // the function's summary, which the walk fills in
	*trail
	state

	breaks, continues []state
	statement         ast.Stmt // the statement of a block that is being walked
	depth             int      // how many branches enclose it
}

// walk follows a function's paths, and adds what it learns to the function's summary.
func walk(summaries *summariser, fn *function, does *summary) *trail {
	w := &walker{
		index:     summaries.index,
		summaries: summaries,
		does:      does,
		trail:     &trail{fn: fn, commitBefore: map[ast.Node]*site{}, repeated: map[ast.Stmt][]*ast.CallExpr{}},
		state:     state{values: map[*types.Var]value{}},
	}
	w.block(fn.body.List)
	if !w.dead && w.commit != nil {
		does.Commits = true
	}
	does.Chain = w.chain()
	return w.trail
}

// state is what is known on the paths that reach a point.
type state struct {
	dead    bool // no path reaches this point
	values  map[*types.Var]value
	commit  *site   // the latest commit that may have succeeded
	failing []*site // the calls whose error this branch is handling
	decided bool    // a step's result chose this branch
	effects []*site // the effects that have happened so far
	passed  []*site // the calls that may have succeeded
}

func (s state) fork() state {
	s.values = maps.Clone(s.values)
	return s
}

// join merges the states in which some branches ended, and continues from there.
// All the branches started from the state before.
func (w *walker) join(before state, ends ...state) {
	ends = slices.DeleteFunc(ends, func(s state) bool { return s.dead })
	if len(ends) == 0 {
		w.dead = true
		return
	}
	w.state = ends[0].fork()
	for _, end := range ends[1:] {
		for v, held := range end.values {
			w.values[v] = w.values[v].with(held)
		}
		w.commit = cmp.Or(w.commit, end.commit)
		w.effects = union(w.effects, end.effects)
		w.passed = union(w.passed, end.passed)
		w.failing = before.failing
		w.decided = before.decided
	}
}

// branch walks statements from a state, and returns the one that they end in.
func (w *walker) branch(from state, body ...ast.Stmt) state {
	w.state = from.fork()
	w.depth++
	w.block(body)
	w.depth--
	return w.state
}

func (w *walker) block(list []ast.Stmt) {
	for _, s := range list {
		if !w.dead {
			w.statement = s
			w.stmt(s)
		}
	}
}

func (w *walker) stmt(stmt ast.Stmt) {
	switch s := stmt.(type) {
	case *ast.BlockStmt:
		w.block(s.List)
	case *ast.LabeledStmt:
		w.stmt(s.Stmt)
	case *ast.ExprStmt:
		w.eval(s.X)
	case *ast.SendStmt:
		w.use(s.Value)
	case *ast.IncDecStmt:
		w.react()
	case *ast.AssignStmt:
		w.assign(s.Lhs, s.Rhs, s.Tok == token.ASSIGN || s.Tok == token.DEFINE)
	case *ast.DeclStmt:
		for spec := range within[*ast.ValueSpec](s) {
			w.assign(namesOf(spec), spec.Values, true)
		}
	case *ast.DeferStmt:
		w.mentioned(s.Call)
		w.does.Effect = cmp.Or(w.does.Effect, w.summaries.ofCall(s.Call).Effect)
	case *ast.GoStmt:
		w.goStmt(s)
	case *ast.ReturnStmt:
		w.returnStmt(s)
	case *ast.BranchStmt:
		if s.Label != nil {
			w.passed = nil // Labels are not followed, so it is not known which loop goes on.
		}
		if s.Tok == token.CONTINUE || s.Label != nil {
			w.continues = append(w.continues, w.state)
		} else {
			w.breaks = append(w.breaks, w.state)
		}
		w.dead = true
	case *ast.IfStmt:
		w.stmt(s.Init)
		before := w.state
		yes, no := w.condition(s.Cond)
		w.join(before, w.branch(yes, s.Body), w.branch(no, s.Else))
	case *ast.ForStmt:
		w.stmt(s.Init)
		w.eval(s.Cond)
		w.loop(s, s.Body)
	case *ast.RangeStmt:
		w.rangeStmt(s)
	case *ast.SwitchStmt:
		w.stmt(s.Init)
		w.cases(s.Tag, s.Body)
	case *ast.TypeSwitchStmt:
		w.stmt(s.Init)
		for assertion := range within[*ast.TypeAssertExpr](s.Assign) {
			w.cases(assertion.X, s.Body)
			break
		}
	case *ast.SelectStmt:
		w.cases(nil, s.Body)
	}
}

func (w *walker) rangeStmt(s *ast.RangeStmt) {
	held := w.eval(s.X)
	for _, target := range []ast.Expr{s.Key, s.Value} {
		if target != nil {
			w.store(target, w.info.TypeOf(target), held, true)
		}
	}
	w.loop(s, s.Body)
}

func (w *walker) loop(loop ast.Stmt, body *ast.BlockStmt) {
	before := w.state
	breaks := w.breaks
	continues := w.continues
	w.breaks = nil
	w.continues = nil
	end := w.branch(before, body)
	for _, turn := range append(w.continues, end) {
		for _, s := range turn.passed {
			if !turn.dead && encloses(body, s.expr) && !slices.Contains(w.repeated[loop], s.call()) {
				w.repeated[loop] = append(w.repeated[loop], s.call())
			}
		}
	}
	w.join(before, slices.Concat([]state{end, before}, w.breaks, w.continues)...)
	w.breaks = breaks
	w.continues = continues
}

// cases walks a switch, a type switch or a select.
func (w *walker) cases(tag ast.Expr, body *ast.BlockStmt) {
	tagged := w.test(tag)
	before := w.state
	rest := w.state
	breaks := w.breaks
	w.breaks = nil
	var ends []state
	var otherwise []ast.Stmt
	for _, clause := range body.List {
		switch c := clause.(type) {
		case *ast.CommClause:
			ends = append(ends, w.branch(before, append([]ast.Stmt{c.Comm}, c.Body...)...))
		case *ast.CaseClause:
			bound, ok := w.info.Implicits[c].(*types.Var)
			if ok {
				rest.values[bound] = tagged
			}
			if c.List == nil {
				otherwise = c.Body
				continue
			}
			var matches []state
			for _, e := range c.List {
				var match state
				w.state = rest
				switch {
				case tag == nil:
					match, rest = w.condition(e)
				case w.isNil(e):
					match = w.succeeded(tag)
					rest = w.failed(tagged)
				default:
					match = w.failed(tagged)
				}
				matches = append(matches, match)
			}
			entry := matches[0]
			if len(matches) > 1 {
				w.join(matches[0], matches...)
				entry = w.state
			}
			ends = append(ends, w.branch(entry, c.Body...))
		}
	}
	ends = append(ends, w.branch(rest, otherwise...))
	w.join(before, append(ends, w.breaks...)...)
	w.breaks = breaks
}

// condition returns the states in which a condition is true and false.
func (w *walker) condition(e ast.Expr) (yes, no state) {
	switch e := ast.Unparen(e).(type) {
	case *ast.UnaryExpr:
		if e.Op == token.NOT {
			no, yes = w.condition(e.X)
			return yes, no
		}
	case *ast.BinaryExpr:
		switch {
		case e.Op == token.LAND:
			var early state
			w.state, early = w.condition(e.X)
			yes, no = w.condition(e.Y)
			return yes, w.whichever(early, no)
		case e.Op == token.LOR:
			var early state
			early, w.state = w.condition(e.X)
			yes, no = w.condition(e.Y)
			return w.whichever(early, yes), no
		case w.isNil(e.Y):
			held := w.test(e.X)
			if e.Op == token.EQL {
				return w.succeeded(e.X), w.failed(held)
			}
			return w.failed(held), w.succeeded(e.X)
		case e.Op == token.NEQ:
			held := w.test(e.X).with(w.test(e.Y))
			return w.fork(), w.failed(held)
		}
	}
	// Any other question about an error, such as errors.Is, is true only of one that is not nil.
	held := w.test(e)
	return w.failed(held), w.fork()
}

func (w *walker) whichever(a, b state) state {
	w.join(state{failing: union(a.failing, b.failing), decided: a.decided || b.decided}, a, b)
	return w.state
}

// test evaluates what a branch depends on.
func (w *walker) test(e ast.Expr) value {
	held := w.eval(e)
	for _, s := range held.data {
		s.consumed = true
		w.decided = w.decided || s.Step
	}
	return held
}

// failed is the state in which the value holds an error.
func (w *walker) failed(held value) state {
	s := w.fork()
	if len(held.errors) > 0 {
		s.failing = held.errors
	}
	s.passed = slices.DeleteFunc(slices.Clone(s.passed), func(call *site) bool { return slices.Contains(held.errors, call) })
	for slices.Contains(held.errors, s.commit) {
		s.commit = s.commit.after
	}
	return s
}

// succeeded is the state in which e is nil.
func (w *walker) succeeded(e ast.Expr) state {
	s := w.fork()
	delete(s.values, w.variable(e))
	return s
}

func (w *walker) assign(targets, values []ast.Expr, replace bool) {
	w.react()
	held := make([]value, len(values))
	for i, e := range values {
		held[i] = w.eval(e)
	}
	for i, target := range targets {
		switch {
		case len(values) == len(targets):
			w.store(target, w.info.TypeOf(values[i]), held[i], replace)
		case len(values) == 1 && i < len(w.results(values[0])):
			w.store(target, w.results(values[0])[i], held[0], replace)
		}
	}
}

// store puts one result, of type t, in a variable or a part of one.
func (w *walker) store(target ast.Expr, t types.Type, held value, replace bool) {
	v, _ := w.base(target)
	if v == nil || v.Name() == "_" {
		return
	}
	if isError(t) && len(held.errors) > 0 {
		held.data = nil
	} else if !isError(t) {
		// A call's own error is not in its other results.
		held.errors = slices.DeleteFunc(slices.Clone(held.errors), func(s *site) bool { return slices.Contains(held.data, s) })
	}
	_, whole := target.(*ast.Ident)
	if !whole || !w.fn.declaresInBody(v) {
		notice(held) // The error is stored for other code to handle.
	}
	if !whole || !replace {
		held = held.with(w.values[v])
	}
	w.values[v] = held
}
