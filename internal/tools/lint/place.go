package lint

import (
	"go/ast"
	"go/types"
	"strings"
)

// place is a variable, or the field of it at a path such as ".Room.ID". The
// elements of a slice or a map count as the slice or the map itself.
type place struct {
	v    *types.Var
	path string
}

func (a place) contains(b place) bool {
	_, ok := cutPath(b.path, a.path)
	return a.v == b.v && ok
}

func (a place) overlaps(b place) bool { return a.contains(b) || b.contains(a) }

func (a place) String() string { return a.v.Name() + a.path }

// cutPath returns what is left of a path after whole fields at its start.
func cutPath(path, prefix string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, prefix)
	return rest, ok && (rest == "" || rest[0] == '.')
}

// write is one change to a place.
type write struct {
	place
	at      ast.Node // the statement or the call that makes the change
	target  ast.Expr // nil if a function literal that at calls makes it
	value   ast.Expr // what the new value is computed from, if anything
	adds    bool     // the new value builds on the old one, as with += and append
	element bool     // only one element of a slice or a map changes
}

// resets reports whether the write leaves nothing of what a place held.
func (w write) resets(at place) bool { return !w.adds && !w.element && w.contains(at) }

// goesThrough reports whether the write changes what a variable refers to, and not the variable itself.
func (w write) goesThrough() bool {
	_, byCall := w.at.(*ast.CallExpr)
	_, whole := w.target.(*ast.Ident)
	return byCall || !whole
}

// output is a parameter through which a function changes its caller's variable.
type output struct {
	Param int // -1 for the receiver
	Path  string
	Adds  bool
}

// read is one use of the value in a place.
type read struct {
	place
	id *ast.Ident
}
