package postgres_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store/postgres"
)

func TestManagedIdentity(t *testing.T) {
	var generation, requests atomic.Int64
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		// A token this close to its end is not served from the SDK's cache.
		fmt.Fprintf(w, `{"access_token":"%s %d","expires_on":"%d"}`, r.FormValue("resource"), generation.Load(), time.Now().Add(time.Minute).Unix())
	}))
	defer tokens.Close()
	t.Setenv("IDENTITY_ENDPOINT", tokens.URL)
	t.Setenv("IDENTITY_HEADER", "proof")
	t.Setenv("PGPASSWORD", "")

	database, server := testenv.OwnPostgres(t, pgserver.TLS)
	admin := open(t, database).DB()
	exec(t, admin, `CREATE ROLE app LOGIN SUPERUSER`)
	rotate := func() {
		exec(t, admin, fmt.Sprintf(`ALTER ROLE app PASSWORD 'https://ossrdbms-aad.database.windows.net %d'`, generation.Add(1)))
	}
	address, err := url.Parse(database)
	must(t, err)
	onAzure := func(userAndHost, parameters string) (*postgres.Store, error) {
		values := map[string]string{"WEBSITE_INSTANCE_ID": "1", settings.Store: "postgres://" + userAndHost + ":" + address.Port() + address.Path + parameters}
		on, err := services.Open(func(name string) string { return values[name] })
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() { must(t, on.Close()) })
		s := on.Store.(*postgres.Store)
		s.UseLoopback()
		return s, nil
	}

	rotate()
	for _, userAndHost := range []string{"app@127.0.0.1", "app@localhost", "app@shop.postgres.database.azure.com.invalid", "app:wrong@shop.postgres.database.azure.com"} {
		s, err := onAzure(userAndHost, "")
		must(t, err)
		if err := s.DB().Ping(); err == nil || requests.Load() != 0 {
			t.Errorf("%s: %v after %d requests for a token, want a refusal and none", userAndHost, err, requests.Load())
		}
	}
	if _, err := onAzure("app@shop.postgres.database.azure.com", "?sslmode=disable"); err == nil || !strings.Contains(err.Error(), "needs TLS") {
		t.Errorf("without TLS: %v", err)
	}

	trusted := "&sslrootcert=" + url.QueryEscape(server.Certificate())
	for _, c := range []struct{ host, parameters string }{
		{pgserver.CertifiedName, ""},
		{pgserver.CertifiedName, "?sslmode=require"},
		{"other.postgres.database.azure.com", "?sslmode=verify-ca" + trusted},
	} {
		s, err := onAzure("app@"+c.host, c.parameters)
		must(t, err)
		err = s.DB().Ping()
		_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
		if !unverified {
			t.Errorf("%v: got %v, want the certificate to be refused", c, err)
		}
	}

	s, err := onAzure("app@Shop.postgres.database.azure.com", "?sslmode=allow"+trusted) // which would try plain text first
	must(t, err)
	s.DB().SetMaxIdleConns(0)
	for range 2 {
		_, err = s.Apply(t.Context(), stock, upsert)
		must(t, err)
		rotate()
	}
	if count(t, s.DB(), `SELECT ssl::integer FROM pg_stat_ssl WHERE pid = pg_backend_pid()`) != 1 {
		t.Error("the token was sent in plain text")
	}
}
