// Package testenv gives tests the real services that they need. Each starts on first use, serves
// the whole test process, and ends with it. Under [Share] it serves every process of a run.
package testenv

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/tools/local/azurite"
)

// Missing skips the test for want of what, which should say how to get it.
// With CI=true the test fails instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	ci, _ := strconv.ParseBool(os.Getenv("CI"))
	if ci {
		t.Fatalf("CI needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Bulk skips the test under -short. It is for a test that is slow because it needs large numbers or sizes.
func Bulk(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs bulk, and this run is -short")
	}
}

// Rounds returns how often to repeat what depends on chance: n times, or a fifth as often under -short.
func Rounds(n int) int {
	if testing.Short() {
		return max(n/5, 1)
	}
	return n
}

var processAccount = sync.OnceValues(func() (string, error) {
	return take(context.Background(), accountPath, accounts)
})

// Azurite returns the connection string of the process's account in Azurite. Tests
// share it, so each should use tables and containers of its own.
func Azurite(t testing.TB) string {
	t.Helper()
	connection, err := processAccount()
	mustHaveAzurite(t, err)
	return connection
}

// EmptyAzurite is Azurite with an account of the test's own.
func EmptyAzurite(t testing.TB) string {
	t.Helper()
	connection, err := take(t.Context(), accountPath, accounts)
	mustHaveAzurite(t, err)
	return connection
}

// OwnAzurite is Azurite with a server of the test's own, which it may keep busy.
func OwnAzurite(t testing.TB) string {
	t.Helper()
	server, err := azurite.Start(t.Context(), azurite.Options{})
	mustHaveAzurite(t, err)
	t.Cleanup(func() { Must(t, server.Stop()) })
	return server.ConnectionString()
}

func mustHaveAzurite(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, azurite.ErrNotInstalled) {
		Missing(t, "Azurite: install Node.js 20 or later, then run `go run ./internal/tools/local/azurite/install`")
	}
	Must(t, err)
}

// Postgres returns the URL of a new, empty database. Other tests use its server.
func Postgres(t testing.TB) string {
	t.Helper()
	url, err := take(t.Context(), databasePath, databases)
	mustHavePostgres(t, err)
	return url
}

// OwnPostgres is Postgres on a server of the test's own, which it may restart.
// The settings are lines for postgresql.conf.
func OwnPostgres(t testing.TB, settings ...string) (url string, server *pgserver.Server) {
	t.Helper()
	server, err := pgserver.Start(t.Context(), pgserver.Options{Settings: settings})
	mustHavePostgres(t, err)
	t.Cleanup(func() { Must(t, server.Stop()) })
	url, err = server.CreateDatabase(t.Context())
	Must(t, err)
	return url, server
}

func mustHavePostgres(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, pgserver.ErrNotInstalled) {
		Missing(t, "PostgreSQL: run `apt-get install postgresql`, or put its initdb on PATH")
	}
	Must(t, err)
}

// PgBouncer returns a URL that reaches the database at url through a PgBouncer of the
// test's own, in transaction mode. The settings are lines for pgbouncer.ini.
func PgBouncer(t testing.TB, url string, settings ...string) string {
	t.Helper()
	pooled, stop, err := pgserver.StartPgBouncer(t.Context(), url, settings...)
	if errors.Is(err, pgserver.ErrNoPgBouncer) {
		Missing(t, "PgBouncer: run `apt-get install pgbouncer`, or put it on PATH")
	}
	Must(t, err)
	t.Cleanup(stop)
	return pooled
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition that another process or a real clock brings about. It asks less
// often as time passes, and rests for as long as asking took, so as not to slow what it waits for.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	began := time.Now()
	for {
		asked := time.Now()
		if holds() {
			return
		}
		waited := time.Since(began)
		if waited > 3*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
		pause := min(10*time.Millisecond+waited/10, 200*time.Millisecond)
		time.Sleep(max(pause, time.Since(asked)))
	}
}
