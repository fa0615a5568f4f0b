package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/tools/local/azurite"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

const (
	startTimeout = 2 * time.Minute
	// maxAccounts is how many accounts Azurite is given. It takes no more once it has started.
	maxAccounts = 500
	// sharedSetting holds the address at which [Share] hands out accounts and databases.
	sharedSetting = "TESTENV_SHARED"
)

// sharedAt is read before the tests begin. Go caches a test's result under the settings that
// the test reads, and this one differs in every run.
var sharedAt = os.Getenv(sharedSetting)

// A supply makes something empty on a server, and returns how to connect to it. Its server starts on first use.
type supply func(context.Context) (connection string, err error)

var (
	accounts  = azuriteAccounts()
	databases = postgresDatabases()
)

func azuriteAccounts() supply {
	names := make([]string, maxAccounts)
	for i := range names {
		names[i] = fmt.Sprint(azurite.Account, i)
	}
	start := startOnce(azurite.Start, azurite.Options{Accounts: names})
	var taken atomic.Int64
	return func(context.Context) (string, error) {
		server, err := start()
		if err != nil {
			return "", err
		}
		n := taken.Add(1)
		if n > maxAccounts {
			return "", errors.New("all of Azurite's accounts have been used")
		}
		return server.ConnectionStringOf(names[n-1]), nil
	}
}

func postgresDatabases(settings ...string) supply {
	start := startOnce(pgserver.Start, pgserver.Options{Settings: settings})
	return func(ctx context.Context) (string, error) {
		server, err := start()
		if err != nil {
			return "", err
		}
		return server.CreateDatabase(ctx)
	}
}

func startOnce[Options, Server any](start func(context.Context, Options) (Server, error), options Options) func() (Server, error) {
	return sync.OnceValues(func() (Server, error) {
		ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		return start(ctx, options)
	})
}

const (
	accountPath  = "/account"
	databasePath = "/database"
)

// Share runs a command whose test processes all use one Azurite and one PostgreSQL.
// Each still has accounts and databases of its own. The servers end with this process.
func Share(cmd *exec.Cmd) error {
	mux := http.NewServeMux()
	mux.Handle("POST "+accountPath, azuriteAccounts())
	// Left alone, the vacuum would visit the database of every finished test once a minute.
	mux.Handle("POST "+databasePath, postgresDatabases("autovacuum_naptime = 1d", "max_connections = 600"))
	server := httptest.NewServer(mux)
	defer server.Close()
	cmd.Env = append(cmd.Environ(), sharedSetting+"="+server.URL)
	return cmd.Run()
}

func (s supply) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	connection, err := s(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, connection) // A test that has gone needs no answer.
}

// take asks the shared server at a path. If there is none, or it cannot help, the test's process
// starts its own. That attempt also tells a server that is not installed from one that is broken.
func take(ctx context.Context, path string, own supply) (string, error) {
	if sharedAt == "" {
		return own(ctx)
	}
	reply, err := harness.Fetch(ctx, harness.OneOff, http.MethodPost, sharedAt+path, nil)
	if err != nil || reply.Status != http.StatusOK {
		return own(ctx)
	}
	return string(reply.Body), nil
}
