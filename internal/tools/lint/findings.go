package lint

import (
	"cmp"
	"fmt"
	"go/ast"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// findings collects what the checks find in one package.
type findings struct {
	syntax
	all []analysis.Diagnostic
}

func (fi *findings) report(at ast.Node, check, format string, args ...any) {
	fi.reportWithFix(at, check, nil, format, args...)
}

func (fi *findings) reportWithFix(at ast.Node, check string, fixes []analysis.SuggestedFix, format string, args ...any) {
	fi.all = append(fi.all, analysis.Diagnostic{
		Pos: at.Pos(), End: at.End(), Category: check, Message: fmt.Sprintf(format, args...), SuggestedFixes: fixes,
	})
}

// sorted returns the findings in source order, with one for each check at any place.
func (fi *findings) sorted() []analysis.Diagnostic {
	slices.SortStableFunc(fi.all, func(a, b analysis.Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Pos, b.Pos), cmp.Compare(a.Category, b.Category), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(fi.all, func(a, b analysis.Diagnostic) bool { return a.Pos == b.Pos && a.Category == b.Category })
}

// IgnoreDirective starts a comment that suppresses a finding. The name of a check and a reason follow it.
const IgnoreDirective = "//onceward:ignore"

// applyIgnores removes the findings that a file's directives suppress, and reports the directives that are incomplete.
func (fi *findings) applyIgnores(file *ast.File) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			words := strings.Fields(comment.Text)
			if words[0] != IgnoreDirective {
				continue
			}
			checks := checkNames()
			if len(words) < 3 || !slices.Contains(checks, words[1]) {
				fi.report(comment, invalidIgnore, "this comment suppresses nothing. Write %s, then the name of a check, then why the code is right. The checks are %s",
					IgnoreDirective, strings.Join(checks, ", "))
				continue
			}
			line := fi.line(comment)
			if !fi.followsCode(file, comment) {
				line = fi.lineAt(group.End()) + 1
			}
			fi.all = slices.DeleteFunc(fi.all, func(d analysis.Diagnostic) bool {
				named := d.Category == words[1] || d.Category == harmlessError && (words[1] == errorAfterCommit || words[1] == droppedError)
				return named && file.FileStart <= d.Pos && d.Pos <= file.FileEnd && fi.lineAt(d.Pos) == line
			})
		}
	}
}

// followsCode reports whether a comment shares its line with code.
func (fi *findings) followsCode(file *ast.File, comment *ast.Comment) bool {
	line := fi.line(comment)
	return some(anywhere[ast.Node](file), func(node ast.Node) bool {
		switch node.(type) {
		case *ast.Comment, *ast.CommentGroup:
			return false
		}
		return fi.line(node) == line || fi.lineAt(node.End()) == line
	})
}
