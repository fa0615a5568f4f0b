package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/project"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type buildCmd struct {
	appFlag
	Output string `short:"o" default:"dist" placeholder:"DIR" help:"The folder to write, for this machine (default: dist)."`
	Zip    string `placeholder:"FILE" help:"Also write a zip for Azure: Linux x64."`
}

// Run writes the folder, and the zip if one is asked for.
func (c *buildCmd) Run(ctx context.Context, con *console) error {
	p, err := dev.FindProject(ctx, c.App)
	if err != nil {
		return err
	}
	host, err := bundle.ReadHost(p.File(bundle.HostFile))
	if err != nil {
		return err
	}
	err = lintForBuild(ctx, con, p)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "onceward-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	b := builder{p, host, filepath.Join(scratch, "app.exe")}
	err = b.folder(ctx, con, c.Output)
	if err != nil {
		return err
	}
	fmt.Fprintf(con.Out, "Wrote %s, for %s/%s\n", terminal.Line(c.Output), runtime.GOOS, runtime.GOARCH)
	if c.Zip == "" {
		return nil
	}
	err = b.zip(ctx, con, c.Zip)
	if err != nil {
		return err
	}
	fmt.Fprintf(con.Out, "Wrote %s, for Azure (linux/amd64)\n", terminal.Line(c.Zip))
	return nil
}

type builder struct {
	project project.Project
	host    bundle.Host
	binary  string
}

func (b builder) folder(ctx context.Context, con *console, dir string) error {
	defer con.progress("Compiling for this machine").Done()
	err := b.project.Compile(ctx, b.binary, project.Target{})
	if err != nil {
		return err
	}
	m, err := project.Describe(ctx, b.binary, b.project.Env...)
	if err != nil {
		return err
	}
	layout, err := bundle.New(b.host, m, runtime.GOOS)
	if err != nil {
		return err
	}
	return layout.WriteFolder(dir, b.binary)
}

func (b builder) zip(ctx context.Context, con *console, name string) error {
	defer con.progress("Compiling for Azure").Done()
	err := b.project.Compile(ctx, b.binary, bundle.Azure())
	if err != nil {
		return err
	}
	// The Azure tag may change what the app registers, so it is asked again.
	m, err := b.describeAzure(ctx)
	if err != nil {
		return err
	}
	layout, err := bundle.New(b.host, m, "linux")
	if err != nil {
		return err
	}
	return layout.WriteZip(name, b.binary)
}

func (b builder) describeAzure(ctx context.Context) (manifest.Manifest, error) {
	if runtime.GOOS == "linux" && runtime.GOARCH == "amd64" {
		return project.Describe(ctx, b.binary, b.project.Env...)
	}
	return b.project.Manifest(ctx, bundle.AzureTags())
}
