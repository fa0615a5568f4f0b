package repocheck_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repo = os.DirFS("../../..")

// filesEnding returns the content of the repository's files with the suffix, by path.
func filesEnding(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".onceward", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(name, suffix):
			content, err := fs.ReadFile(repo, name)
			files[name] = string(content)
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), suffix, err)
	}
	return files
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Code in the docs is compiled by being an excerpt of code that is. The files
// that "onceward new" writes count: the tutorial builds them.
func TestGoInTheDocsIsAnExcerpt(t *testing.T) {
	var sources []string
	for name, code := range filesEnding(t, "") {
		if strings.Contains(path.Base(name), ".go") {
			sources = append(sources, squeeze(code))
		}
	}
	block := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	for page, text := range filesEnding(t, ".md") {
		for _, match := range block.FindAllStringSubmatch(text, -1) {
			excerpt := squeeze(match[1])
			if !slices.ContainsFunc(sources, func(code string) bool { return strings.Contains(code, excerpt) }) {
				t.Errorf("%s shows Go that is in no source file:\n%s", page, match[1])
			}
		}
	}
}

func TestLinksInTheDocsResolve(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):# ]*)(?:#([\w-]+))?\)`)
	notInAnchor := regexp.MustCompile(`[^\w\n# -]`)
	code := regexp.MustCompile("(?s)```.*?```") // a generic call looks like a link
	pages := filesEnding(t, ".md")
	anchors := map[string]string{}
	for page, text := range pages {
		anchors[page] = strings.ReplaceAll(strings.ToLower(notInAnchor.ReplaceAllString(text, "")), " ", "-")
	}
	for page, text := range pages {
		prose := code.ReplaceAllString(text, "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := page
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(repo, target); err != nil || match[2] != "" && !strings.Contains(anchors[target], "#-"+match[2]+"\n") {
				t.Errorf("%s has the dead link %s", page, match[0])
			}
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	page := regexp.MustCompile(`docs/[\w/-]+\.md`)
	for name, code := range filesEnding(t, ".go") {
		for _, named := range page.FindAllString(code, -1) {
			_, err := fs.Stat(repo, named)
			if err != nil {
				t.Errorf("%s names %s, which does not exist", name, named)
			}
		}
	}
}

// The architecture page ends the row of each rule with the tests that cover it.
func TestTestsThatTheArchitectureNamesExist(t *testing.T) {
	const pageName = "docs/contributing/architecture.md"
	declared := map[string]bool{}
	declaration := regexp.MustCompile(`(?m)^func Test(\w+)\(`)
	for _, code := range filesEnding(t, "_test.go") {
		for _, match := range declaration.FindAllStringSubmatch(code, -1) {
			declared[match[1]] = true
		}
	}
	lastCell := regexp.MustCompile("(?m)\\| ((?:`\\w+`,? )+)\\|\r?$")
	cells := lastCell.FindAllStringSubmatch(filesEnding(t, pageName)[pageName], -1)
	if len(cells) == 0 {
		t.Fatalf("%s names no test", pageName)
	}
	for _, cell := range cells {
		for word := range strings.FieldsSeq(cell[1]) {
			name := strings.Trim(word, "`,")
			if !declared[name] {
				t.Errorf("%s names Test%s, which does not exist", pageName, name)
			}
		}
	}
}
