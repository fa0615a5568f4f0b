// Package lint checks handlers for the mistakes that the types cannot prevent.
// docs/reference/lint.md lists the checks. [Check] runs them for the commands, and
// [Analyzer] runs them under go vet.
//
// A "step" is a call that Onceward makes idempotent: Commit, CommitResult, Each,
// EachResult, Once, or one of a workflow's. An "effect" is a call that acts outside the process.
//
// A package is checked in three layers, and each uses only those before it.
//
// The index is what the code says. It is built once, and every other part embeds it.
//
//	syntax      what a name or a call refers to
//	tree        what encloses a node, and what always runs before it
//	index       the functions, their roles, and the values given to each variable
//
// The summariser says what a function or a call does, so that a caller never reads the body of
// a helper, even in another package. Code that is not read from source is judged in library.go.
// These parts each work out one side of a summary, and ask the summariser about the calls that they meet.
//
//	walker      which calls follow a commit, and what becomes of their errors
//	accesses    which variables are read and written
//	staging     what a commit's closure stores
//	namer       which names a step uses, and whether they vary
//	tracer      where a value comes from
//	weigher     what depends on a value
//	loggers     which calls bypass the invocation's logger
//
// The flow analysis works on syntax trees. It was no plainer when it was written on go/ssa.
//
// The checks are in the files named check_*.go. Each is a type whose fields are the parts
// that it needs. To add one, describe it in rules.go, run it in runChecks, and give
// it a case in both testdata/wrong and testdata/sensible.
package lint

import (
	"go/types"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// Analyzer reports mistakes in Onceward handlers. A diagnostic's Category names its check.
var Analyzer = &analysis.Analyzer{
	Name:     "onceward",
	Doc:      "check that Onceward handlers guard, persist, notify, and only then run a best-effort tail" + help(),
	Requires: []*analysis.Analyzer{worker},
	Run: func(pass *analysis.Pass) (any, error) {
		for _, d := range pass.ResultOf[worker].([]analysis.Diagnostic) {
			pass.Report(d)
		}
		return nil, nil
	},
}

// worker does all the work, and Analyzer only reports its result, because the
// checks need more of each function than the summary that is exported as its fact.
var worker = &analysis.Analyzer{
	Name:       "oncewardsummaries",
	Doc:        "summarise what each function does, for its callers",
	FactTypes:  []analysis.Fact{new(summary)},
	ResultType: reflect.TypeFor[[]analysis.Diagnostic](),
	Run:        func(pass *analysis.Pass) (any, error) { return analyse(pass), nil },
}

func analyse(pass *analysis.Pass) []analysis.Diagnostic {
	importsRoot := slices.ContainsFunc(pass.Pkg.Imports(), func(p *types.Package) bool { return p.Path() == root })
	own := pass.Module != nil && pass.Module.Path != "" && pass.Module.Version == ""
	if !followed(pass.Pkg.Path(), own, importsRoot) {
		exportJudgements(pass)
		return nil
	}
	ix := newIndex(pass)
	summaries := newSummariser(ix, pass)
	for _, fn := range ix.functions {
		summaries.summarise(fn)
	}
	found := &findings{syntax: ix.syntax}
	runChecks(ix, summaries, found)
	for _, file := range ix.files {
		found.applyIgnores(file)
	}
	summaries.exportSummaries()
	return found.sorted()
}

func runChecks(ix *index, summaries *summariser, found *findings) {
	accesses := newAccesses(summaries)
	staging := newStaging(summaries)
	names := newNamer(summaries)
	weights := newWeigher(summaries)
	fixes := fixer{ix}

	for _, fn := range ix.functions {
		afterCheck{ix, summaries, fixes, found, summaries.trailOf(fn)}.run()
		argumentCheck{ix, summaries, found}.checkSteps(fn)
		txCheck{ix, summaries, found}.run(fn)
		keyCheck{summaries, fixes, found}.run(fn)
		captureCheck{ix, summaries, accesses, staging, weights, found}.run(fn)
		answerCheck{ix, summaries, accesses, staging, found}.run(fn)
		loopCheck{ix, summaries, accesses, names, found, summaries.trailOf(fn)}.run()
		snoozeCheck{ix, summaries, accesses, staging, names, weights, found}.run(fn)
		startCheck{ix, summaries, accesses, names, found}.run(fn)
	}
	for _, file := range ix.files {
		argumentCheck{ix, summaries, found}.checkTexts(file)
	}
	workflowCheck{ix, summaries, accesses, weights, found}.run()
	logCheck{ix, summaries, loggers{ix}, fixes, found}.run()
}

// followed reports whether a package is read from source: the user's own, and
// libraries built on Onceward. Any other is judged by its types, in library.go.
func followed(path string, own, importsRoot bool) bool {
	if slices.Contains([]string{root, root + "/runtime", root + "/blobs", root + "/event", root + "/store"}, path) {
		return false
	}
	return own || importsRoot && !strings.HasPrefix(path, root+"/")
}
