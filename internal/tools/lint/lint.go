// Package lint checks handlers for the mistakes that the types cannot prevent.
// docs/lint.md lists the checks. [Check] runs them for the commands, and
// [Analyzer] runs them under go vet.
//
// Each package is checked in three stages:
//
//  1. It is indexed as a program: its functions, the values given to each
//     variable, and the role that Onceward runs each function in.
//  2. Each function is walked once, path by path. That finds the mistakes which
//     follow a commit, and yields a summary of what the function does. Callers,
//     also in other packages, consult the summary instead of the body. Code that
//     is not read from source gets its summary from library.go.
//  3. The other checks run, using those summaries.
//
// A "step" is a call that Onceward makes idempotent: Commit, CommitResult, Each,
// EachResult, Once, or one of a workflow's. An "effect" is a call that acts outside the process.
package lint

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// Analyzer reports mistakes in Onceward handlers. A diagnostic's Category names its check.
var Analyzer = &analysis.Analyzer{
	Name:     "onceward",
	Doc:      "check that Onceward handlers guard, persist, notify, and only then run a best-effort tail",
	Requires: []*analysis.Analyzer{summaries},
	Run: func(pass *analysis.Pass) (any, error) {
		for _, d := range pass.ResultOf[summaries].([]analysis.Diagnostic) {
			pass.Report(d)
		}
		return nil, nil
	},
}

// summaries does all the work, and Analyzer only reports its result, because one
// walk of a function yields both its findings and the summary that its callers need.
var summaries = &analysis.Analyzer{
	Name:       "oncewardsummaries",
	Doc:        "summarise what each function does, for its callers",
	FactTypes:  []analysis.Fact{new(summary)},
	ResultType: reflect.TypeFor[[]analysis.Diagnostic](),
	Run:        func(pass *analysis.Pass) (any, error) { return analyse(pass), nil },
}

// These are the names of the checks, as users see them.
const (
	errorAfterCommit     = "error-after-commit"
	droppedError         = "dropped-error"
	goroutineAfterCommit = "goroutine-after-commit"
	chainedStep          = "chained-step"
	emptyText            = "empty-text"
	escapingTx           = "escaping-tx"
	effectInClosure      = "effect-in-closure"
	unstablePartition    = "unstable-partition"
	capturedVariable     = "captured-variable"
	reusedName           = "reused-name"
	unstableName         = "unstable-name"
	effectOutsideStep    = "effect-outside-step"
	stepAfterFinish      = "step-after-finish"
	deferredStep         = "deferred-step"
	stepInGoroutine      = "step-in-goroutine"
	unstablePath         = "unstable-path"
	ignoredStart         = "ignored-start"
	unstorableResult     = "unstorable-result"
	storedError          = "stored-error"
	earlyUndo            = "early-undo"
	outerContext         = "outer-context"
	harmlessError        = "harmless-error"
	unstableAnswer       = "unstable-answer"
	strayLog             = "stray-log"
	invalidIgnore        = "invalid-ignore"
)

// losesWork says of each check whether the mistake that it finds loses or doubles work.
var losesWork = map[string]bool{
	errorAfterCommit: true, droppedError: true, goroutineAfterCommit: true, escapingTx: true,
	effectInClosure: true, unstablePartition: true, capturedVariable: true, reusedName: true,
	unstableName: true, effectOutsideStep: true, stepAfterFinish: true,
	deferredStep: true, stepInGoroutine: true, unstablePath: true, ignoredStart: true,
	unstorableResult: false, storedError: false, earlyUndo: false, outerContext: false,
	harmlessError: false, unstableAnswer: false,
	chainedStep: false, emptyText: false, strayLog: false, invalidIgnore: false,
}

func analyse(pass *analysis.Pass) []analysis.Diagnostic {
	importsRoot := slices.ContainsFunc(pass.Pkg.Imports(), func(p *types.Package) bool { return p.Path() == root })
	own := pass.Module != nil && pass.Module.Path != "" && pass.Module.Version == ""
	if !followed(pass.Pkg.Path(), own, importsRoot) {
		exportJudgements(pass)
		return nil
	}
	p := newProgram(pass)
	for _, fn := range p.functions {
		p.summarise(fn)
	}
	for _, fn := range p.functions {
		p.checkSteps(fn)
		p.checkClosure(fn)
		p.checkCaptures(fn)
		p.checkAnswer(fn)
	}
	checkWorkflows(p)
	p.checkLoops()
	p.checkSnoozes()
	p.checkLogging()
	for _, file := range p.files {
		p.checkTexts(file)
		p.applyIgnores(file)
	}
	p.exportSummaries()

	slices.SortStableFunc(p.findings, func(a, b analysis.Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Pos, b.Pos), cmp.Compare(a.Category, b.Category), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(p.findings, func(a, b analysis.Diagnostic) bool { return a.Pos == b.Pos && a.Category == b.Category })
}

// followed reports whether a package is read from source: the user's own, and
// libraries built on Onceward. Any other is judged by its types, in library.go.
func followed(path string, own, importsRoot bool) bool {
	if slices.Contains([]string{root, root + "/runtime", root + "/blobs", root + "/event", root + "/store"}, path) {
		return false
	}
	return own || importsRoot && !strings.HasPrefix(path, root+"/")
}

func (p *program) report(at ast.Node, check string, fixes []analysis.SuggestedFix, format string, args ...any) {
	p.findings = append(p.findings, analysis.Diagnostic{
		Pos: at.Pos(), End: at.End(), Category: check, Message: fmt.Sprintf(format, args...), SuggestedFixes: fixes,
	})
}
