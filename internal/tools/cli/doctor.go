package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/doctor"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/project"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type doctorCmd struct {
	storeFlags
	jsonFlag
}

// Run makes every check that it can, and fails if one finds a problem.
func (c *doctorCmd) Run(ctx context.Context, con *console) error {
	here, err := project.Here()
	if err != nil {
		return err
	}
	var report doctor.Report
	hasStore := report.Settings(filepath.Dir(here.File(file.Name)))
	src := c.checkSource(ctx, con, &report)
	report.Connections(filepath.Dir(here.File(file.Name)), src.app)
	c.checkStore(ctx, con, &report, src, cmp.Or(string(c.Data), here.DataDir()), hasStore)
	if ctx.Err() != nil { // The findings of an interrupted check would mislead.
		return context.Cause(ctx)
	}
	err = c.print(con, report.Findings)
	if err != nil || !report.Failed() {
		return err
	}
	return errReported
}

// checkSource returns the app's source, or the zero value.
func (c *doctorCmd) checkSource(ctx context.Context, con *console, report *doctor.Report) source {
	defer con.progress("Compiling the app").Done()
	p, err := dev.FindProject(ctx, c.App)
	if err != nil && c.App == "" {
		report.Add("app", doctor.Skipped, "there is no app in this folder, so host.json is not checked", "Name its main package with --app.")
		return source{}
	}
	var app manifest.Manifest
	if err == nil {
		app, err = p.Manifest(ctx)
	}
	if err != nil {
		report.Add("app", doctor.Problem, err.Error(), "Correct that first; the app cannot start.")
		return source{}
	}
	report.Host(p.File(bundle.HostFile), app)
	return source{p, app}
}

// checkStore goes by the functions in the source if it has them, and not by those that the app stored.
// That way it warns about a removed function before the removal is deployed.
func (c *doctorCmd) checkStore(ctx context.Context, con *console, report *doctor.Report, src source, dataDir string, hasStore bool) {
	flags := storeFlags{Data: c.Data, Settings: c.Settings}
	get, err := flags.locate()
	devSettings, _ := dev.Storage(dataDir) // If this fails for the store being checked, locate has reported it.
	isDev := err == nil && get.Rows() == settings.From(devSettings).Rows()
	switch {
	case err != nil && (c.Settings || c.Data != ""):
		report.Add("storage", doctor.Problem, err.Error(), "Name the store to check.")
		return
	case err != nil || !isDev && !hasStore:
		report.Add("storage", doctor.Skipped, "there is no store to check", "Run onceward dev, or complete the settings.")
		return
	case isDev && hasStore && c.Data == "":
		report.Add("settings", doctor.Skipped, "the storage that they name was not contacted, because dev has a store here", "Check it with --settings.")
	}

	progress := con.progress("Reading the store")
	defer progress.Done()
	opening, cancel := context.WithTimeout(ctx, doctor.Timeout)
	defer cancel()
	err = flags.operate(opening, con, needs{}, func(s session) error {
		report.Storage(ctx, s.services, get, s.where)
		app := src.app
		if len(app.Functions) == 0 {
			app = s.App
		}
		op := operator.New(s.services, app)
		report.Running(ctx, op, isDev && dev.Running(dataDir) == "")
		if len(src.app.Functions) > 0 {
			report.Workflows(ctx, op, src.build(get), func(done int) { progress.Set("Rehearsing workflows: %d so far", done) })
		}
		return op.Close()
	})
	if err != nil {
		report.Unreachable(err, get)
	}
}

func (c *doctorCmd) print(con *console, findings []doctor.Finding) error {
	if c.JSON {
		return listing[doctor.Finding]{}.print(con.Out, c.jsonFlag, seq.Of(findings, nil))
	}
	for _, f := range findings {
		text := fmt.Sprintf("%-8s %-10s %s\n", f.Level, f.Check, terminal.Lines(f.Message))
		if f.Fix != "" {
			text += fmt.Sprintf("%20s%s\n", "", terminal.Line(f.Fix))
		}
		_, err := fmt.Fprint(con.Out, text)
		if err != nil {
			return err
		}
	}
	return nil
}
