package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/lint"
	"github.com/onceward/onceward/internal/tools/project"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type lintCmd struct {
	Packages []string `arg:"" optional:"" default:"./..." help:"The packages to check (default: ./...)."`
	Fix      bool     `help:"Apply the mechanical fixes, then report what is left."`
	jsonFlag
}

func (c *lintCmd) Run(ctx context.Context, con *console) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	findings, err := c.check(ctx, con, dir)
	if err != nil {
		return err
	}
	err = c.print(con, findings)
	if err != nil || len(findings) == 0 {
		return err
	}
	return errReported
}

// check returns the findings that are left after any fixing.
func (c *lintCmd) check(ctx context.Context, con *console, dir string) ([]lint.Finding, error) {
	check := func() ([]lint.Finding, error) {
		defer con.progress("Checking handlers").Done()
		return lint.Check(ctx, dir, c.Packages...)
	}
	findings, err := check()
	if err != nil || !c.Fix {
		return findings, err
	}
	fixed, err := lint.Fix(findings)
	if err != nil || fixed == 0 {
		return findings, err
	}
	fmt.Fprintf(con.Err, "Fixed %d of %d.\n", fixed, len(findings))
	return check()
}

func (c *lintCmd) print(con *console, findings []lint.Finding) error {
	if c.JSON {
		return listing[lint.Finding]{}.print(con.Out, c.jsonFlag, seq.Of(findings, nil))
	}
	fixable := 0
	for _, f := range findings {
		_, err := fmt.Fprintln(con.Out, terminal.Line(f.String()))
		if err != nil {
			return err
		}
		if f.Fix != "" {
			fixable++
		}
	}
	if fixable > 0 {
		fmt.Fprintf(con.Err, "\"onceward lint --fix\" can rewrite %d of %d.\n", fixable, len(findings))
	}
	return nil
}

// lintForBuild prints the app's findings, and fails if any of them loses or doubles work.
func lintForBuild(ctx context.Context, con *console, app project.Project) error {
	progress := con.progress("Checking handlers")
	findings, err := lint.CheckApp(ctx, app)
	progress.Done()
	if err != nil {
		return fmt.Errorf("the app does not compile:\n%w", err)
	}
	stops := false
	for _, f := range findings {
		prefix := "warning: "
		if f.StopsBuild {
			prefix = "error: "
			stops = true
		}
		fmt.Fprintln(con.Err, prefix+terminal.Line(f.String()))
	}
	if !stops {
		return nil
	}
	return fmt.Errorf("nothing was built, because the errors above can lose or double work. "+
		"Fix each, or, if the code is right, write \"%s CHECK REASON\" on the line above it", lint.IgnoreDirective)
}
