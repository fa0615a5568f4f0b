package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/onceward/onceward/internal/tools/local/azurite"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
)

type devCmd struct {
	appFlag
	Port      uint16  `default:"7071" help:"The port on 127.0.0.1; 0 takes a free one."`
	Data      string  `placeholder:"DIR" help:"Where rows, blobs and waiting events are kept (default: .onceward in the module's root)."`
	Azurite   bool    `help:"Use Azurite in place of the embedded store, starting it if it is not running."`
	Func      bool    `help:"Use Azure Functions Core Tools as the host. Implies --azurite."`
	TimeScale float64 `default:"1" placeholder:"N" help:"Make retry and back-off waits N times shorter."`

	Guest map[string]string `placeholder:"NAME=PACKAGE" help:"Run another app too, on the same topic and storage. May be repeated."`
}

// Run serves until it is interrupted.
func (c *devCmd) Run(ctx context.Context, con *console) error {
	inRange := c.TimeScale >= 1 && c.TimeScale <= 1e6
	if !inRange {
		return usagef("--time-scale must be from 1 to 1000000")
	}
	p, err := dev.FindProject(ctx, c.App)
	if err != nil {
		return err
	}
	var guests []dev.Guest
	for _, name := range slices.Sorted(maps.Keys(c.Guest)) {
		if c.Guest[name] == "" {
			return usagef("--guest takes a name and a main package, as in billing=./cmd/billing")
		}
		app, err := dev.FindProject(ctx, c.Guest[name])
		if err != nil {
			return err
		}
		guests = append(guests, dev.Guest{Name: name, Project: app})
	}
	server, err := dev.Start(ctx, dev.Options{
		Project: p, Guests: guests, Watch: true, Port: int(c.Port), DataDir: c.Data, TimeScale: c.TimeScale,
		Azurite: c.Azurite, AzuritePorts: azurite.DefaultPorts, CoreTools: c.Func, Log: con.Out, Dashboard: dashboard.InDev,
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err) // After an interrupt, the compiler's error would mislead.
	}
	<-ctx.Done()
	return server.Close()
}
