// Package project finds a user's app, compiles it and reads its manifest.
package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
)

const (
	runtimePackage = "github.com/onceward/onceward/runtime"
	defaultApp     = "./cmd/functions"
	dataDirName    = ".onceward"
)

// Project is an app's source. Its paths are absolute.
type Project struct {
	Dir  string // the main package
	Root string // its module

	Env []string // in which the app describes itself; nil for this process's own
}

// Find locates the main package that app names, as a folder or an import path.
// The empty name means ./cmd/functions, else the current folder.
func Find(ctx context.Context, app string) (Project, error) {
	if app == "" {
		app = "."
		if isDir(defaultApp) {
			app = defaultApp
		}
	}
	dir := ""
	pattern := app
	if isDir(app) {
		dir = app
		pattern = "."
	}
	out, err := output(goCommand(ctx, dir, "list", "-e", "-json=Name,Dir,Module,Deps,Error", "--", pattern))
	if err != nil {
		return Project{}, fmt.Errorf("no app at %s (name its main package with --app): %w", app, err)
	}
	var pkg struct {
		Name, Dir string
		Module    struct{ Dir string }
		Deps      []string
		Error     struct{ Err string }
	}
	err = json.Unmarshal(out, &pkg)
	switch {
	case err != nil:
		return Project{}, fmt.Errorf("%s is not one package: name the app's main package with --app", app)
	case pkg.Name == "":
		return Project{}, fmt.Errorf("no app at %s (name its main package with --app): %s", app, pkg.Error.Err)
	case pkg.Name != "main":
		return Project{}, fmt.Errorf("%s is package %s: name the app's main package with --app", app, pkg.Name)
	case pkg.Error.Err == "" && !slices.Contains(pkg.Deps, runtimePackage):
		// Asking any other program to describe itself would simply run it.
		return Project{}, fmt.Errorf("%s is not an Onceward app: it does not import %s", app, runtimePackage)
	}
	return Project{Dir: pkg.Dir, Root: pkg.Module.Dir}, nil
}

// Here is for the commands that need settings or data but no app, nor Go: the
// current folder, in the nearest module if there is one.
func Here() (Project, error) {
	dir, err := os.Getwd()
	for root := dir; err == nil && root != filepath.Dir(root); root = filepath.Dir(root) {
		_, err := os.Stat(filepath.Join(root, "go.mod"))
		if err == nil {
			return Project{Dir: dir, Root: root}, nil
		}
	}
	return Project{Dir: dir, Root: dir}, err
}

// DataDir is where "onceward dev" keeps its data by default: .onceward in the module's root.
func (p Project) DataDir() string { return filepath.Join(p.Root, dataDirName) }

// File returns the path of a file such as host.json: the nearest from the main
// package up to the module's root, or where it would be in that root.
func (p Project) File(name string) string {
	for dir := p.Dir; len(dir) > len(p.Root); dir = filepath.Dir(dir) {
		_, err := os.Stat(filepath.Join(dir, name))
		if err == nil {
			return filepath.Join(dir, name)
		}
	}
	return filepath.Join(p.Root, name)
}

// Target says how to compile. The zero Target is a plain build for this machine.
type Target struct {
	Flags []string // for "go build"
	Env   []string
}

// Compile builds the app into the file binary. Its error holds the compiler's output.
func (p Project) Compile(ctx context.Context, binary string, t Target) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	cmd := goCommand(ctx, p.Root, slices.Concat([]string{"build", "-buildvcs=false", "-o", binary}, t.Flags, []string{p.Dir})...)
	cmd.Env = append(cmd.Env, t.Env...)
	_, err = output(cmd)
	if err != nil {
		return fmt.Errorf("the app does not compile:\n%w", err)
	}
	return nil
}

// Manifest compiles the app with the flags and asks it to describe itself. Go
// caches the executable, so asking an unchanged app again is quick.
func (p Project) Manifest(ctx context.Context, flags ...string) (manifest.Manifest, error) {
	cmd := goCommand(ctx, p.Root, slices.Concat([]string{"run"}, flags, []string{p.Dir, manifest.DescribeFlag})...)
	cmd.Env = slices.Concat(cmd.Env, p.Env, []string{"GOOS=", "GOARCH="})
	return describe(cmd)
}

// Describe asks a compiled app to describe itself, in the environment, or with none in this process's.
func Describe(ctx context.Context, binary string, env ...string) (manifest.Manifest, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second) // the host's limit on start-up
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, manifest.DescribeFlag)
	cmd.Env = env
	return describe(cmd)
}

func describe(cmd *exec.Cmd) (m manifest.Manifest, err error) {
	out, err := output(cmd)
	if err != nil {
		return m, fmt.Errorf("the app could not describe itself:\n%w\n"+
			"If it lacks a setting, add that to local.settings.json, or skip the check when runtime.Describing() is true", err)
	}
	// The manifest comes last, after whatever main printed on its way to app.Main.
	for start := len(out); start > 0; {
		start = bytes.LastIndex(out[:start], []byte("\n{")) + 1
		if json.Unmarshal(out[start:], &m) == nil && len(m.Functions) > 0 {
			return m, nil
		}
	}
	return manifest.Manifest{}, errors.New("the app did not describe itself: its main function must end by calling the app's Main")
}

// goCommand runs Go for this machine, whatever the shell has exported.
func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOOS=", "GOARCH=")
	return cmd
}

// output runs cmd. If it fails, the error is what it wrote to standard error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	said := strings.TrimSpace(stderr.String())
	if err != nil && said != "" {
		err = errors.New(said)
	}
	return out, err
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
