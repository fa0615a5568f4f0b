package cli

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/tools/terminal"
)

// functionArg is what pause and resume take.
type functionArg struct {
	Function string `arg:"" help:"The function's name."`
	storeFlags
}

func (c functionArg) change(ctx context.Context, con *console, need needs, change func(session, context.Context, string) error, done string) error {
	return c.operate(ctx, con, need, func(s session) error {
		waiting := con.progress("Waiting for every instance to notice")
		err := change(s, ctx, c.Function)
		waiting.Done()
		if err == nil {
			_, err = fmt.Fprintln(con.Out, terminal.Line(c.Function), done)
		}
		return err
	})
}

type pauseCmd struct{ functionArg }

// Run returns when the pause is in force.
func (c *pauseCmd) Run(ctx context.Context, con *console) error {
	return c.change(ctx, con, needs{functions: true}, session.Pause, "is paused. Its deliveries wait as stored events, and use no attempts.")
}

type resumeCmd struct{ functionArg }

// Run returns when the function runs again.
func (c *resumeCmd) Run(ctx context.Context, con *console) error {
	return c.change(ctx, con, needs{}, session.Resume, "is running. What waited for it starts with the next sweep.")
}
