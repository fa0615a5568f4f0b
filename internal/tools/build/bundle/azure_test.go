package bundle_test

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/project"
)

// The Makefile gives every build some of these settings, so no other test would notice if Azure lost them.
func TestTheAzureBuildIsStaticAndTrimmedWhateverTheShellSays(t *testing.T) {
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -trimpath=false")
	t.Setenv("CGO_ENABLED", "1")
	t.Setenv("GOWORK", "off")
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module empty\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\n\nfunc main() {}\n"), 0o600))

	binary := filepath.Join(dir, "handler")
	app := project.Project{Root: dir, Dir: dir}
	must(t, app.Compile(t.Context(), binary, bundle.Azure()))
	info, err := buildinfo.ReadFile(binary)
	must(t, err)
	for _, want := range []debug.BuildSetting{{Key: "-trimpath", Value: "true"}, {Key: "CGO_ENABLED", Value: "0"}} {
		if !slices.Contains(info.Settings, want) {
			t.Errorf("the binary was not built with %v, but with %v", want, info.Settings)
		}
	}
}
