package lint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/imports"
)

// rewrite is a suggested fix, in terms of its file's bytes.
type rewrite struct {
	file    string
	size    int // the size that the file had when it was checked
	splices []splice
}

type splice struct {
	from, to int
	text     []byte
}

func newRewrite(pkg *packages.Package, fix analysis.SuggestedFix) rewrite {
	file := pkg.Fset.File(fix.TextEdits[0].Pos)
	r := rewrite{file: file.Name(), size: file.Size()}
	for _, e := range fix.TextEdits {
		r.splices = append(r.splices, splice{file.Offset(e.Pos), file.Offset(e.End), e.NewText})
	}

	return r
}

// Fix applies the fixes of findings that [Check] returned, and counts them. One
// that overlaps another is left for the next run.
func Fix(findings []Finding) (fixed int, _ error) {
	byFile := map[string][]rewrite{}
	for _, f := range findings {
		if f.rewrite.file != "" {
			byFile[f.rewrite.file] = append(byFile[f.rewrite.file], f.rewrite)
		}
	}
	for file, rewrites := range byFile {
		n, err := rewriteFile(file, rewrites)
		if err != nil {
			return fixed, fmt.Errorf("fix %s: %w", file, err)
		}
		fixed += n
	}
	return fixed, nil
}

func rewriteFile(file string, rewrites []rewrite) (applied int, _ error) {
	before, err := os.ReadFile(file)
	if err != nil {
		return 0, err
	}
	if len(before) != rewrites[0].size {
		return 0, errors.New("it has changed since it was checked")
	}
	var splices []splice
	for _, r := range rewrites {
		overlaps := slices.ContainsFunc(r.splices, func(a splice) bool {
			return slices.ContainsFunc(splices, func(b splice) bool { return a.from <= b.to && b.from <= a.to })
		})
		if !overlaps {
			splices = append(splices, r.splices...)
			applied++
		}
	}
	slices.SortFunc(splices, func(a, b splice) int { return cmp.Compare(b.from, a.from) })
	text := slices.Clone(before)
	for _, s := range splices {
		text = slices.Replace(text, s.from, s.to, s.text...)
	}
	text, err = imports.Process(file, text, nil)
	if err != nil { // a fix can leave an import unused
		return 0, err
	}
	if bytes.Contains(before, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return applied, os.WriteFile(file, text, 0)
}
