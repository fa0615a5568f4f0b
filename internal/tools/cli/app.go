package cli

import (
	"context"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/local/dev"
)

// appFlag is embedded by the commands that need the user's app.
type appFlag struct {
	App string `placeholder:"PACKAGE" help:"The app's main package (default: ./cmd/functions, else .)."`
}

// manifest compiles the app and asks it to describe itself.
func (f appFlag) manifest(ctx context.Context, con *console, flags ...string) (manifest.Manifest, error) {
	defer con.progress("Compiling the app").Done()
	p, err := dev.FindProject(ctx, f.App)
	if err != nil {
		return manifest.Manifest{}, err
	}
	return p.Manifest(ctx, flags...)
}
