package engine_test

import (
	"go/build"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestPackageDocListsEachPartAfterThoseItImports(t *testing.T) {
	doc, err := os.ReadFile("engine.go")
	if err != nil {
		t.Fatal(err)
	}
	var listed []string
	for _, line := range regexp.MustCompile(`(?m)^//\t(\w+) `).FindAllSubmatch(doc, -1) {
		listed = append(listed, string(line[1]))
	}
	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || name == "testdata" || strings.HasSuffix(name, "test") {
			continue
		}
		place := slices.Index(listed, name)
		if place < 0 {
			t.Errorf("the package doc does not list %s", name)
			continue
		}
		part, err := build.ImportDir(name, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, imported := range part.Imports {
			if strings.Contains(imported, "/internal/engine/") && !slices.Contains(listed[:place], path.Base(imported)) {
				t.Errorf("%s imports %s, which the package doc does not list before it", name, path.Base(imported))
			}
		}
	}
}
