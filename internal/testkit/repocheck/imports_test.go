package repocheck_test

import (
	"go/parser"
	"go/token"
	"path"
	"strings"
	"testing"
)

const module = "github.com/onceward/onceward"

// layers lists the packages, top first. A name stands for its sub-packages too,
// and the longest name that matches wins.
var layers = [][]string{
	{"cmd", "bench", "brokers", "examples"},
	{"internal/tools/cli"},
	{"handlers", "internal/tools/build/scaffold"},
	{"oncetest", "lint", "telemetry", "internal/testkit"},
	{"runtime"},
	{"."},
	{"internal/tools"},
	{"internal/host"},
	{"internal/engine"},
	{"idempotency", "internal/config"},
	{"event", "store", "blobs", "internal/storage", "internal/config/backbones", "internal/config/endpoint"},
}

func layerOf(t *testing.T, pkg string) int {
	layer, longest := -1, 0
	for i, names := range layers {
		for _, name := range names {
			if (pkg == name || strings.HasPrefix(pkg, name+"/")) && len(name) > longest {
				layer, longest = i, len(name)
			}
		}
	}
	if layer < 0 {
		t.Fatalf("package %s has no layer: add it here and to docs/contributing/architecture.md", pkg)
	}
	return layer
}

func TestImportsPointDown(t *testing.T) {
	for name, code := range filesEnding(t, ".go") {
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(path.Dir(name), "test") && path.Dir(name) != "oncetest" {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, code, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if imported = path.Join(".", imported); ours && layerOf(t, imported) < layerOf(t, path.Dir(name)) {
				t.Errorf("%s imports %s, which is above it", name, imported)
			}
		}
	}
}
