package cli

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/tools/build/scaffold"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type newCmd struct {
	Dir    string `arg:"" help:"The app's folder."`
	Module string `placeholder:"PATH" help:"Its Go module path (default: example.com/ and the folder's name)."`
}

// Run writes the app, and says what to do next.
func (c *newCmd) Run(_ context.Context, con *console) error {
	if c.Dir == "" {
		return usagef("the folder's name is empty; the current one is .")
	}
	err := scaffold.Write(c.Dir, c.Module)
	if err != nil {
		return err
	}
	fmt.Fprintf(con.Out, "Wrote an app to %s, with a copy of Onceward in %s. In that folder, run:\n\n  go test ./...\n  go tool onceward dev\n",
		terminal.Line(c.Dir), scaffold.CopyDir)
	return nil
}
