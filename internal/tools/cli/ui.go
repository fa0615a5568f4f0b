package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type uiCmd struct {
	Port uint16 `default:"7072" help:"The port on 127.0.0.1; 0 takes a free one."`
	storeFlags
}

// Run serves the dashboard until it is interrupted.
func (c *uiCmd) Run(ctx context.Context, con *console) error {
	return c.operate(ctx, con, needs{}, func(s session) error {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", c.Port))
		if err != nil {
			return fmt.Errorf("%w (choose another port with --port)", err)
		}
		app := func(ctx context.Context) (manifest.Manifest, error) {
			if c.App != "" {
				return s.App, nil
			}
			return operator.StoredApp(ctx, s.services) // which a deployment changes
		}
		server := &http.Server{Handler: dashboard.New(s.services, s.where, app), ReadHeaderTimeout: 10 * time.Second}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		fmt.Fprintf(con.Out, "ready at http://%s, on %s\n", listener.Addr(), terminal.Line(s.where))
		err = server.Serve(listener)
		if !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
