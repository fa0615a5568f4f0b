package cli

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/project"
)

// storeFlags is embedded by the commands that operate on an app's store.
type storeFlags struct {
	Data     given  `xor:"store" placeholder:"DIR" help:"Use the store of the dev with this data folder (default: the one that the environment names, else this module's dev's, else local.settings.json's)."`
	Settings bool   `xor:"store" help:"Use the store that the environment or local.settings.json names, even if dev has one here."`
	App      string `placeholder:"PACKAGE" help:"Read the functions from this main package (default: as the running app stored them)."`
}

// needs is what a command asks for beyond an existing store.
type needs struct {
	functions bool // compile the default app if the store does not describe one
	create    bool // make the store that --data names if there is none
	createAny bool // make the store if there is none, however it is named
	importing bool // take a store in which an import has not ended
}

// session is an operator on an open store.
type session struct {
	*operator.Operator
	services *services.Services
	where    string // names the store to a person; never a secret
}

// operate runs a command on the store that the flags name.
func (f storeFlags) operate(ctx context.Context, con *console, need needs, command func(session) error) (err error) {
	get, err := f.locate()
	if need.importing && errors.Is(err, errNoStoreNamed) {
		return fmt.Errorf("name the store to import into: for that of onceward dev, add --data .onceward in the module's root, and for another set %s or %s", settings.Storage, settings.Store)
	}
	if err != nil {
		return err
	}
	s := session{where: describeStore(get)}
	// The time scale is ignored. The app may run on a slower one, and pause must wait long enough for it.
	s.services, err = services.OpenStorage(get.With(map[string]string{settings.TimeScale: ""}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.services.Close()) }()
	if !need.createAny && (!need.create || f.Data == "") {
		err := s.mustExist(ctx, get)
		if err != nil {
			return err
		}
	}
	app, err := operator.StoredApp(ctx, s.services)
	if err == nil && !need.importing { // The rest of the import would undo a change, and a listing or an export would lack rows.
		err = roster.MustBeWhole(ctx, operator.New(s.services, app).Engine.DB)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.where, err)
	}
	if f.App != "" || need.functions && len(app.Functions) == 0 {
		app, err = (appFlag{f.App}).manifest(ctx, con)
		if err != nil && f.App == "" {
			return fmt.Errorf("%w\n%w", operator.ErrUnknownApp, err)
		} else if err != nil {
			return err
		}
	}
	s.Operator = operator.New(s.services, app)
	defer func() { err = errors.Join(err, s.Close()) }()
	return command(s)
}

var errNoStoreNamed = fmt.Errorf("no store found: run this in the app's folder after onceward dev, name a data folder with --data, or set %s or %s", settings.Storage, settings.Store)

// locate returns the settings of the store.
func (f storeFlags) locate() (settings.Lookup, error) {
	here, err := project.Here()
	if err != nil {
		return nil, err
	}
	exported := false
	for name, value := range settings.Exported() {
		exported = exported || value != "" && (strings.EqualFold(name, settings.Store) || settings.OfStorage(name))
	}
	_, noDev := os.Stat(here.DataDir())
	if f.Data == "" && (f.Settings || exported || noDev != nil) {
		get, err := file.Lookup(filepath.Dir(here.File(file.Name)))
		unnamed := err == nil && !exported && get.Rows() == ""
		if unnamed && f.Settings {
			err = fmt.Errorf("no store found in the settings: set %s or %s, or leave out --settings to use the store of onceward dev", settings.Storage, settings.Store)
		} else if unnamed {
			err = errNoStoreNamed
		}
		return get, err
	}
	values, err := dev.Storage(cmp.Or(string(f.Data), here.DataDir()))
	return settings.From(values).With(map[string]string{settings.Table: cmp.Or(values[settings.Table], os.Getenv(settings.Table))}), err
}

// sqlitePath returns the file that the settings keep rows in, if they do.
func sqlitePath(get settings.Lookup) (path string, ok bool) {
	scheme, path, _ := strings.Cut(strings.TrimSpace(get(settings.Store)), ":")
	return strings.TrimPrefix(path, "//"), strings.EqualFold(scheme, "sqlite")
}

func describeStore(get settings.Lookup) string {
	path, ok := sqlitePath(get)
	if ok {
		return path
	}
	connection, _ := settings.ParseConnectionString(get(settings.Storage))
	account := cmp.Or(connection["accountname"], get(settings.StorageAccount))
	switch {
	case get(settings.Store) != "":
		return "the database in " + settings.Store
	case dev.IsLocal(get(settings.Storage)):
		return "Azurite"
	case account != "":
		return "the storage account " + account
	}
	return "the storage account in " + settings.Storage
}

// noStoreError reports a store that has not been created yet.
type noStoreError struct{ error }

// mustExist stops a mistyped name from becoming a new, empty store that looks
// healthy: the SQL stores create themselves on first use. Reading Azure Tables creates nothing.
func (s session) mustExist(ctx context.Context, get settings.Lookup) error {
	path, ok := sqlitePath(get)
	if ok {
		_, err := os.Stat(path)
		if errors.Is(err, os.ErrNotExist) && dev.Running(filepath.Dir(path)) == "" {
			return noStoreError{fmt.Errorf("there is no store at %s: onceward dev makes one; name another with --data or --settings", path)}
		}
		return nil
	}
	database, ok := s.services.Store.(interface{ DB() *sql.DB })
	if ok {
		var exists bool
		err := database.DB().QueryRowContext(ctx, `SELECT to_regclass('onceward_schema') IS NOT NULL`).Scan(&exists)
		if err != nil {
			return fmt.Errorf("cannot reach %s: %w", s.where, err)
		}
		if !exists {
			return noStoreError{fmt.Errorf("found no Onceward app's tables in %s", s.where)}
		}
	}
	return nil
}
