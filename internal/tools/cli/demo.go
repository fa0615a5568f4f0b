package cli

import (
	"context"

	"github.com/onceward/onceward/handlers/demo"
	"github.com/onceward/onceward/internal/tools/local/azurite"
)

type demoCmd struct {
	Azurite       bool   `help:"Use Azurite, Microsoft's storage emulator, in place of the embedded store. Needs Node.js."`
	Notifications uint16 `placeholder:"N" help:"How many notifications to send (default: 1000, or 100 on Azurite)."`
}

// Run fails if what happened differs from what was sent.
func (c *demoCmd) Run(ctx context.Context, con *console) error {
	if c.Azurite {
		err := azurite.Install(ctx, con.Err)
		if err != nil {
			return err
		}
	}
	return demo.Run(ctx, demo.Options{Azurite: c.Azurite, Notifications: int(c.Notifications), Out: con.Out})
}
