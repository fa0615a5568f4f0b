package lint_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/tools/lint"
)

// wantComment gives a regular expression for the message of the one finding on its line.
var wantComment = regexp.MustCompile("/[/*] want `(.*)`")

// stopsBuild says whether the findings in a file stop the build, for the files in which they are all alike.
var stopsBuild = map[string]bool{"resume.go": true, "fallback.go": true, "held.go": false}

// TestChecks holds testdata, which uses the real API, to its "want" comments. It
// does not use package analysistest, which would type-check every dependency from source.
func TestChecks(t *testing.T) {
	dir, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	findings, err := lint.Check(t.Context(), dir, "./...")
	if err != nil {
		t.Fatal(err)
	}

	for _, f := range findings {
		if f.StopsBuild && strings.Contains(f.Message, "Nothing is lost") {
			t.Errorf("this stops the build: %s", f)
		}
		stops, known := stopsBuild[filepath.Base(f.File)]
		if known && f.StopsBuild != stops {
			t.Errorf("StopsBuild is %t for %s", f.StopsBuild, f)
		}
		if f.Fix != "" && filepath.Dir(f.File) != "fixable" {
			t.Errorf("no golden file shows the fix of %s", f)
		}
	}

	files, err := filepath.Glob("testdata/*/*.go")
	if err != nil {
		t.Fatal(err)
	}
	wanted := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(text), "\n") {
			comment := wantComment.FindStringSubmatch(line)
			if comment == nil {
				continue
			}
			wanted++
			pattern := comment[1]
			found := slices.IndexFunc(findings, func(f lint.Finding) bool {
				return filepath.Join("testdata", f.File) == file && f.Line == i+1 && regexp.MustCompile(pattern).MatchString(f.Message)
			})
			if found < 0 {
				t.Errorf("%s:%d: no finding matches %q", file, i+1, pattern)
			} else {
				findings = slices.Delete(findings, found, found+1)
			}
		}
	}
	for _, f := range findings {
		t.Errorf("unexpected: %s", f)
	}
	if wanted == 0 {
		t.Error("testdata has no want comments")
	}
}
