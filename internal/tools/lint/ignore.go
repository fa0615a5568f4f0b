package lint

import (
	"go/ast"
	"go/token"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// IgnoreDirective starts a comment that suppresses a finding. The name of a check and a reason follow it.
const IgnoreDirective = "//onceward:ignore"

// applyIgnores removes the findings that a file's directives suppress, and reports the directives that are incomplete.
func (p *program) applyIgnores(file *ast.File) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			words := strings.Fields(comment.Text)
			if words[0] != IgnoreDirective {
				continue
			}
			checks := slices.Sorted(maps.Keys(losesWork))
			if len(words) < 3 || !slices.Contains(checks, words[1]) {
				p.report(comment, invalidIgnore, nil, "this comment suppresses nothing. Write %s, then the name of a check, then why the code is right. The checks are %s",
					IgnoreDirective, strings.Join(checks, ", "))
				continue
			}
			line := p.line(comment)
			if !p.followsCode(file, comment) {
				line = p.lineAt(group.End()) + 1
			}
			p.findings = slices.DeleteFunc(p.findings, func(d analysis.Diagnostic) bool {
				named := d.Category == words[1] || d.Category == harmlessError && (words[1] == errorAfterCommit || words[1] == droppedError)
				return named && file.FileStart <= d.Pos && d.Pos <= file.FileEnd && p.lineAt(d.Pos) == line
			})
		}
	}
}

// followsCode reports whether a comment shares its line with code.
func (p *program) followsCode(file *ast.File, comment *ast.Comment) bool {
	line := p.line(comment)
	return some(anywhere[ast.Node](file), func(node ast.Node) bool {
		switch node.(type) {
		case *ast.Comment, *ast.CommentGroup:
			return false
		}
		return p.line(node) == line || p.lineAt(node.End()) == line
	})
}

func (p *program) line(node ast.Node) int { return p.lineAt(node.Pos()) }

func (p *program) lineAt(pos token.Pos) int { return p.pass.Fset.PositionFor(pos, false).Line }
