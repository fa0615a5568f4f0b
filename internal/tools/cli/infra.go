package cli

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/build/infra"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type infraCmd struct {
	appFlag
	Output string `short:"o" default:"infra" placeholder:"DIR" help:"The folder to write (default: infra)."`

	Guest        given             `placeholder:"NAME" help:"Make the app a guest, which can share a topic or an account with other apps."`
	Topic        given             `placeholder:"NAME" help:"Attach the guest to this Event Grid topic."`
	Account      given             `placeholder:"NAME" help:"Attach the guest to this storage account."`
	AccountTopic given             `placeholder:"NAME" help:"That account's system topic, if it has one that onceward infra did not make."`
	Namespace    map[string]string `placeholder:"CONNECTION=NAME" help:"Attach a connection to this Service Bus or Event Hubs namespace. May be repeated."`
}

// Run writes the templates for the functions that the Azure build registers.
func (c *infraCmd) Run(ctx context.Context, con *console) error {
	m, err := c.manifest(ctx, con, bundle.AzureTags())
	if err != nil {
		return err
	}
	options := infra.Options{Guest: manifest.Guest(c.Guest), Topic: string(c.Topic), AccountTopic: string(c.AccountTopic)}
	options.Account = string(c.Account)
	options.Namespaces = c.Namespace
	err = infra.Write(c.Output, m, options)
	if err != nil {
		return err
	}
	for _, note := range infra.Notes(m, options) {
		fmt.Fprintln(con.Err, "Note:", terminal.Line(note))
	}
	path := func(name string) string { return terminal.Line(filepath.Join(c.Output, name)) }
	fmt.Fprintf(con.Out, "Wrote %s and %s\nDeploy the first, then the app's zip, then the second.\n", path(infra.Main), path(infra.Subscriptions))
	return nil
}
