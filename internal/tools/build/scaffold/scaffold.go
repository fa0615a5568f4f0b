// Package scaffold writes a new app. The module is not published, so the app
// gets a copy of the framework, and a go.mod that points at it.
package scaffold

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"
	_ "unsafe" // for go:linkname

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	_ "github.com/onceward/onceward" // which defines sourceCode
)

// CopyDir is where, in the app, the framework's copy goes.
const CopyDir = "third_party/onceward"

// app holds the new app's own files. They are a package of this module, so its tests and checks cover them.
// Its go.mod and go.sum are what "go mod tidy" leaves in a new app, and "make tidy" renews them.
//
//go:embed app
var app embed.FS

// sourceCode returns the framework's own files. Only the root package can embed them, and it does not export them.
//
//go:linkname sourceCode github.com/onceward/onceward.sourceCode
func sourceCode() fs.FS

// renamed gives the real name of a file that git or Go would act on if it had it here.
var renamed = map[string]string{"gitignore": ".gitignore", "go.mod.txt": "go.mod", "go.sum.txt": "go.sum"}

// Write makes an app in dir. The empty module path is derived from the folder's
// name. If any of its files exists already, it writes nothing.
func Write(dir, modulePath string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	files, err := layOut(cmp.Or(modulePath, defaultModule(dir)))
	if err != nil {
		return err
	}
	err = os.MkdirAll(dir, 0o755)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = checkFree(root, slices.Sorted(maps.Keys(files)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

func defaultModule(dir string) string {
	words := regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(filepath.Base(dir)), -1)
	name := "example.com/" + strings.Join(words, "-")
	if module.CheckPath(name) != nil {
		return "example.com/app"
	}
	return name
}

// layOut returns every file of the app.
func layOut(modulePath string) (fstest.MapFS, error) {
	err := module.CheckImportPath(modulePath)
	if err != nil {
		return nil, fmt.Errorf("--module: %w", err)
	}
	files := fstest.MapFS{}
	err = errors.Join(
		collect(files, sourceCode(), inCopy),
		collect(files, app, func(name string) string { return cmp.Or(renamed[path.Base(name)], path.Base(name)) }))
	if err == nil {
		files["go.mod"].Data, err = renameModule(files["go.mod"].Data, modulePath)
	}
	return files, err
}

// inCopy places the files that a build of Onceward needs. They are those that this
// CLI was built from, so "new" needs no clone, module cache or network.
func inCopy(name string) string {
	// The copy keeps one test, since its own "new" hands that on.
	const appTest = "internal/tools/build/scaffold/app/main_test.go"
	if strings.Contains("/"+name, "/testdata/") || strings.HasSuffix(name, "_test.go") && name != appTest {
		return ""
	}
	return path.Join(CopyDir, name)
}

// collect adds each file of from under the name that place gives it, unless that is "".
func collect(files fstest.MapFS, from fs.FS, place func(name string) string) error {
	return fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || place(name) == "" {
			return err
		}
		content, err := fs.ReadFile(from, name)
		files[place(name)] = &fstest.MapFile{Data: content}
		return err
	})
}

// renameModule returns the app's go.mod under another module path.
func renameModule(goMod []byte, modulePath string) ([]byte, error) {
	parsed, err := modfile.Parse("go.mod", goMod, nil)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(parsed.Require, func(r *modfile.Require) bool { return r.Mod.Path == modulePath }) {
		return nil, errors.New("--module: that is the path of Onceward or of a module that it needs; name your app")
	}
	err = parsed.AddModuleStmt(modulePath)
	if err != nil {
		return nil, err
	}
	return parsed.Format()
}

// checkFree refuses a folder that has any of the files, or any of an earlier copy of the framework.
func checkFree(root *os.Root, names []string) error {
	own := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.HasPrefix(name, CopyDir) })
	var taken []string
	for _, name := range append(own, CopyDir) {
		_, err := root.Lstat(name)
		if err == nil {
			taken = append(taken, name)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if taken != nil {
		return fmt.Errorf("%s already has %s, so nothing was written: choose a new or empty folder", root.Name(), strings.Join(taken, ", "))
	}
	return nil
}
