package cli

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type signalCmd struct {
	ID          idArg  `arg:"" help:"The workflow, as TABLE/PARTITION/KEY, or its key alone if no other job has that."`
	Name        string `arg:"" help:"The signal's name."`
	Payload     string `arg:"" name:"data" help:"Its data: JSON, @FILE, or @- for standard input."`
	DataVersion given  `placeholder:"VERSION" help:"The version of the data, if the signal's type has a DataVersion method."`
	storeFlags
}

// Run sends a signal.
func (c *signalCmd) Run(ctx context.Context, con *console) error {
	data, err := jsonArgument(c.Payload)
	if err != nil {
		return err
	}
	if len(data) == 0 {
		return usagef("the data is empty: for a signal that carries none, pass {}")
	}
	return c.operate(ctx, con, needs{}, func(s session) error {
		to, err := s.Signal(ctx, string(c.ID), layout.Message{Name: c.Name, DataVersion: string(c.DataVersion), Data: data})
		if err != nil {
			return err
		}
		fmt.Fprintln(con.Out, terminal.Line(fmt.Sprintf("Sent %q to %s. A workflow that waits for it goes on within a minute.", c.Name, to)))
		return nil
	})
}
