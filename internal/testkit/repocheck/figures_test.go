package repocheck_test

import (
	"go/constant"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"golang.org/x/tools/go/packages"
)

// figure matches a link to a package whose title names one of its constants, such as [100](../../store "MaxBatchOps").
var figure = regexp.MustCompile(`\[([^\]]*)\]\(([\w./]+) "(\w+)"\)`)

func TestGeneratedFiguresMatchTheirConstants(t *testing.T) {
	pages := filesEnding(t, ".md")
	scopes := scopesLinkedFrom(t, pages)
	for page, text := range pages {
		current := text
		for _, match := range figure.FindAllStringSubmatch(text, -1) {
			link, shown, name := match[0], match[1], match[3]
			dir := path.Join(path.Dir(page), match[2])
			declared, isConstant := scopes[dir].Lookup(name).(*types.Const)
			if !isConstant {
				t.Errorf("%s links to the constant %s, which is not in %s", page, name, dir)
				continue
			}
			renewed := strings.Replace(link, "["+shown+"]", "["+spell(declared)+"]", 1)
			current = strings.ReplaceAll(current, link, renewed)
		}
		if current == text {
			continue
		}
		if !*updateReference {
			t.Errorf("a figure in %s is out of date: run this test with -update-reference", page)
			continue
		}
		err := os.WriteFile(filepath.Join("../../..", page), []byte(current), 0o644)
		if err != nil {
			t.Fatal(err)
		}
	}
}

// scopesLinkedFrom returns the declarations of the packages that figures link to, by folder.
func scopesLinkedFrom(t *testing.T, pages map[string]string) map[string]*types.Scope {
	t.Helper()
	var dirs []string
	for page, text := range pages {
		for _, match := range figure.FindAllStringSubmatch(text, -1) {
			dirs = append(dirs, "./"+path.Join(path.Dir(page), match[2]))
		}
	}
	// Only the source has the constants that are not exported.
	config := &packages.Config{Dir: "../../..", Mode: packages.NeedName | packages.NeedModule | packages.NeedTypes | packages.NeedSyntax}
	loaded, err := packages.Load(config, dirs...)
	if err != nil || len(dirs) == 0 || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("the packages of %d figures did not load: %v", len(dirs), err)
	}
	scopes := map[string]*types.Scope{}
	for _, pkg := range loaded {
		scopes[strings.TrimPrefix(pkg.PkgPath, pkg.Module.Path+"/")] = pkg.Types.Scope()
	}
	return scopes
}

// spell writes a constant as the docs do. One whose name ends in Bytes gets a unit.
func spell(c *types.Const) string {
	n, _ := constant.Int64Val(c.Val())
	switch {
	case !strings.HasSuffix(c.Name(), "Bytes"):
		return humanize.Comma(n)
	case n%humanize.GiByte == 0:
		return humanize.Comma(n/humanize.GiByte) + " GiB"
	case n%humanize.MiByte == 0:
		return humanize.Comma(n/humanize.MiByte) + " MiB"
	}
	return humanize.Comma(n) + " bytes"
}
