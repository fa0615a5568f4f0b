package lint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"

	"github.com/onceward/onceward/internal/tools/project"
)

// Finding is one mistake in a handler.
type Finding struct {
	File       string `json:"file"`
	Line       int    `json:"line"`
	Column     int    `json:"column"`
	Check      string `json:"check"`
	Message    string `json:"message"`
	Fix        string `json:"fix,omitempty"` // what [Fix] would do about it, if anything
	StopsBuild bool   `json:"stopsBuild"`    // the mistake loses or doubles work

	rewrite rewrite
}

// String formats a finding as a compiler would.
func (f Finding) String() string {
	return fmt.Sprintf("%s:%d:%d: %s (%s)", f.File, f.Line, f.Column, f.Message, f.Check)
}

// Check runs [Analyzer] on the packages that the patterns name, as the go command
// reads them in dir. The findings are in file order, and name files relative to dir.
//
// Unlike the usual drivers it reads from source only the packages whose helpers
// are followed. The rest come from the build cache.
func Check(ctx context.Context, dir string, patterns ...string) ([]Finding, error) {
	return check(packages.Config{Context: ctx, Dir: dir}, patterns, false)
}

// CheckApp checks an app's main package, and the packages of its module that it
// imports, as they are compiled for this machine.
func CheckApp(ctx context.Context, app project.Project) ([]Finding, error) {
	config := packages.Config{Context: ctx, Dir: app.Root, Env: append(os.Environ(), "GOOS=", "GOARCH=")}
	return check(config, []string{app.Dir}, true)
}

func check(config packages.Config, patterns []string, withImports bool) ([]Finding, error) {
	load := func(mode packages.LoadMode, patterns []string) ([]*packages.Package, error) {
		config.Mode = mode | packages.NeedName | packages.NeedImports | packages.NeedModule
		loaded, err := packages.Load(&config, patterns...)
		return loaded, cmp.Or(err, loadErrors(loaded))
	}
	named, err := load(packages.NeedDeps, patterns)
	if err != nil {
		return nil, err
	}
	if len(named) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(patterns, " "))
	}
	wanted := map[string]bool{}
	read := map[string]bool{}
	for _, pkg := range named {
		if pkg.PkgPath == "command-line-arguments" {
			return nil, errors.New("name packages, as in ./handlers/..., not files")
		}
		wanted[pkg.ID] = true
	}
	for pkg := range packages.Postorder(named) {
		own := pkg.Module != nil && pkg.Module.Main
		if followed(pkg.PkgPath, own, pkg.Imports[root] != nil) {
			read[pkg.ID] = true
			wanted[pkg.ID] = wanted[pkg.ID] || own && withImports
		}
	}
	if len(read) == 0 {
		return nil, nil
	}
	loaded, err := load(packages.LoadSyntax, slices.Sorted(maps.Keys(read)))
	if err != nil {
		return nil, err
	}
	restoreImports(loaded)
	for _, pkg := range loaded {
		maps.DeleteFunc(pkg.Imports, func(_ string, imported *packages.Package) bool { return !read[imported.ID] })
	}
	roots := slices.DeleteFunc(loaded, func(pkg *packages.Package) bool { return !wanted[pkg.ID] })
	graph, err := checker.Analyze([]*analysis.Analyzer{Analyzer}, roots, nil)
	if err != nil {
		return nil, err
	}
	return findingsOf(graph, config.Dir)
}

// restoreImports gives each library its full list of imports. A library is judged
// by what it imports, and the build cache's type information keeps only part of that list.
func restoreImports(loaded []*packages.Package) {
	for pkg := range packages.Postorder(loaded) {
		if pkg.Types == nil || !isThirdParty(pkg.Types) {
			continue
		}
		var imports []*types.Package
		for _, path := range slices.Sorted(maps.Keys(pkg.Imports)) {
			imports = append(imports, cmp.Or(pkg.Imports[path].Types, types.NewPackage(path, "")))
		}
		pkg.Types.SetImports(imports)
	}
}

// loadErrors returns why the first broken package does not compile.
func loadErrors(loaded []*packages.Package) error {
	for pkg := range packages.Postorder(loaded) {
		var errs []error
		for _, err := range pkg.TypeErrors {
			errs = append(errs, err)
		}
		if len(errs) == 0 && len(pkg.Errors) > 0 {
			errs = append(errs, errors.New(strings.TrimPrefix(pkg.Errors[0].Error(), "-: ")))
		}
		if len(errs) > 0 {
			return errors.Join(errs[:min(len(errs), 10)]...)
		}
	}
	return nil
}

func findingsOf(graph *checker.Graph, dir string) (findings []Finding, _ error) {
	for _, action := range graph.Roots {
		if action.Err != nil {
			return nil, action.Err
		}
		for _, d := range action.Diagnostics {
			at := action.Package.Fset.PositionFor(d.Pos, false)
			f := Finding{File: at.Filename, Line: at.Line, Column: at.Column, Check: d.Category, Message: d.Message, StopsBuild: losesWork(d.Category)}
			relative, err := filepath.Rel(dir, f.File)
			if err == nil && filepath.IsLocal(relative) {
				f.File = relative
			}
			if len(d.SuggestedFixes) > 0 {
				f.Fix = d.SuggestedFixes[0].Message
				f.rewrite = newRewrite(action.Package, d.SuggestedFixes[0])
			}
			findings = append(findings, f)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.File, b.File) })
	return findings, nil
}
