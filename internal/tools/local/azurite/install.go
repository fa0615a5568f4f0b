// Package azurite installs and runs Azurite, Microsoft's emulator of Azure Storage.
package azurite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/onceward/onceward/internal/tools/local/npm"
)

// Version is the release that Install fetches: the last that runs on Node.js 20.
const Version = "3.35.0"

const installation = "azurite-" + Version

// ErrNotInstalled reports that Node.js is missing, or that Install has not run.
var ErrNotInstalled = errors.New("not installed")

// Find returns the path of Azurite's main script, or ErrNotInstalled.
func Find() (string, error) {
	_, err := exec.LookPath("node")
	if err != nil {
		return "", fmt.Errorf("azurite needs Node.js 20 or later, which is %w", ErrNotInstalled)
	}
	dir, err := npm.Dir(installation)
	if err != nil {
		return "", fmt.Errorf("azurite is %w: %w", ErrNotInstalled, err)
	}
	script := filepath.Join(dir, "node_modules", "azurite", "dist", "src", "azurite.js")
	_, err = os.Stat(script)
	if err != nil {
		return "", fmt.Errorf("azurite %s is %w", Version, ErrNotInstalled)
	}
	return script, nil
}

// Install fetches Azurite with npm into the user's cache folder, unless it is
// there already, and says so on progress. Processes may call it at the same time.
func Install(ctx context.Context, progress io.Writer) error {
	_, err := npm.Install(ctx, progress, installation, "azurite@"+Version)
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("azurite needs Node.js 20 or later, and npm is %w", ErrNotInstalled)
	}
	return err
}
