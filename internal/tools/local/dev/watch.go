package dev

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/project"
)

// quiet is how long after the last change a rebuild starts. One save is often several writes.
const quiet = 100 * time.Millisecond

// watcher notices changes to what an app is built from.
type watcher struct {
	*fsnotify.Watcher
	project  project.Project
	dataDir  string
	embedded []string
}

func newWatcher(p project.Project, dataDir string) (*watcher, error) {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &watcher{Watcher: notify, project: p, dataDir: dataDir}
	_, err = w.addTree(p.Root)
	if err != nil {
		_ = w.Close()
		return nil, err
	}
	return w, nil
}

// addTree watches every folder that may hold a package, and reports whether any has source in it.
func (w *watcher) addTree(root string) (hasSource bool, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fs.SkipDir // gone already, or not ours to read
		case !entry.IsDir():
			hasSource = hasSource || w.matters(path)
			return nil
		case path != w.project.Root && (path == w.dataDir || hidden(entry.Name()) || entry.Name() == "node_modules" || entry.Name() == "testdata"):
			return fs.SkipDir
		}
		err = w.Add(path)
		if !os.IsNotExist(err) && !os.IsPermission(err) {
			return err
		}
		return fs.SkipDir
	})
	return hasSource, err
}

// addSources also watches local modules that replace others, and embedded files.
func (w *watcher) addSources(ctx context.Context) {
	dirs, embedded, err := w.project.Sources(ctx)
	if err != nil {
		return // the build has reported it
	}
	w.embedded = embedded
	for _, name := range embedded {
		dirs = append(dirs, filepath.Dir(name))
	}
	for _, dir := range dirs {
		_ = w.Add(dir) // it may have gone since
	}
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

func (w *watcher) matters(path string) bool {
	name := filepath.Base(path)
	return strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !hidden(name) ||
		name == "go.mod" || name == "go.sum" || name == "go.work" || slices.Contains(w.embedded, path) ||
		path == w.project.File(bundle.HostFile) || path == w.project.File(file.Name)
}

func (w *watcher) run(ctx context.Context, rebuild func(context.Context), logf func(string, ...any)) {
	w.addSources(ctx)
	var settled <-chan time.Time
	for {
		changed := false
		select {
		case <-ctx.Done():
			return
		case <-settled:
			rebuild(ctx)
			w.addSources(ctx)
		case err := <-w.Errors:
			logf("a change may have been missed: %v", err)
			changed = true
		case e := <-w.Events:
			changed = e.Op != fsnotify.Chmod && w.matters(e.Name)
			info, err := os.Stat(e.Name)
			if err == nil && info.IsDir() && e.Has(fsnotify.Create) {
				changed, err = w.addTree(e.Name)
				if err != nil {
					logf("cannot watch %s: %v", e.Name, err)
				}
			}
		}
		if changed {
			settled = time.After(quiet)
		}
	}
}
