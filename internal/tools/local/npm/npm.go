// Package npm installs pinned npm packages into the user's cache folder.
package npm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Dir is the folder that holds the installation called name, once there is one.
func Dir(name string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "onceward", name), err
}

// Install fetches the packages into Dir(name) and says so on progress, unless
// they are there already. Processes may call it at the same time. Without npm
// the error is exec.ErrNotFound.
func Install(ctx context.Context, progress io.Writer, name string, packages ...string) (dir string, err error) {
	dir, err = Dir(name)
	if err != nil {
		return "", err
	}
	installed := func() bool {
		for _, p := range packages {
			_, err := os.Stat(filepath.Join(dir, "node_modules", p[:strings.LastIndex(p, "@")], "package.json"))
			if err != nil {
				return false
			}
		}
		return true
	}
	if installed() {
		return dir, nil
	}
	npm, err := exec.LookPath("npm")
	if err != nil {
		return "", err
	}
	err = os.MkdirAll(filepath.Dir(dir), 0o755)
	if err != nil {
		return "", err
	}
	what := strings.Join(packages, " ")
	lock := flock.New(dir + ".lock")
	_, err = lock.TryLockContext(ctx, 200*time.Millisecond)
	if err != nil {
		return "", fmt.Errorf("waiting for another installation of %s: %w", what, err)
	}
	defer lock.Close()
	if installed() {
		return dir, nil
	}

	// The folder gets its name last, so an interrupted install is never found.
	partial := dir + ".partial"
	err = errors.Join(os.RemoveAll(dir), os.RemoveAll(partial), os.Mkdir(partial, 0o755))
	if err != nil {
		return "", err
	}
	_, _ = fmt.Fprintf(progress, "Installing %s into %s\n", what, dir)
	args := []string{"install", "--prefix", partial, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"}
	out, err := exec.CommandContext(ctx, npm, append(args, packages...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("npm install %s: %w\n%s", what, err, out)
	}
	return dir, os.Rename(partial, dir)
}
