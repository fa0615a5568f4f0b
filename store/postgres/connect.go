package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	azureSuffix = ".postgres.database.azure.com"
	azureScope  = "https://ossrdbms-aad.database.windows.net/.default"
	searchPath  = "search_path"
)

// connector opens one connection, to PostgreSQL itself or to PgBouncer.
type connector struct {
	config     *pgx.ConnConfig
	credential azcore.TokenCredential // nil unless a token is the password
	pooled     atomic.Pointer[bool]   // nil until the first connection has found out
}

// UseCredential makes the store sign in with Microsoft Entra tokens, if its URL has
// no password and names only Azure Database for PostgreSQL. For any other URL it does
// not call choose. Call it before first use; the runtime does so for ONCEWARD_STORE.
//
// A token goes only to a server whose certificate and name are verified, whatever sslmode says.
func (s *Store) UseCredential(choose func() (azcore.TokenCredential, error)) (err error) {
	if s.connector == nil || s.connector.config.Password != "" {
		return nil
	}
	config := s.connector.config
	servers := append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
	for _, server := range servers {
		if !strings.HasSuffix(strings.TrimSuffix(strings.ToLower(server.Host), "."), azureSuffix) {
			return nil
		}
	}
	// The default sslmode falls back to plain text, which a token must never travel in.
	servers = slices.DeleteFunc(servers, func(server *pgconn.FallbackConfig) bool { return server.TLSConfig == nil })
	if len(servers) == 0 {
		return errors.New("a PostgreSQL URL with no password signs in with a token, which needs TLS: write sslmode=verify-full")
	}
	// Every sslmode but verify-full would hand the token to any server that answered, or to any with some certificate.
	for _, server := range servers {
		server.TLSConfig.ServerName = server.Host
		server.TLSConfig.InsecureSkipVerify = false
		server.TLSConfig.VerifyPeerCertificate = nil
	}
	config.Host = servers[0].Host
	config.Port = servers[0].Port
	config.TLSConfig = servers[0].TLSConfig
	config.Fallbacks = servers[1:]
	s.connector.credential, err = choose()
	return err
}

func (c *connector) connect(ctx context.Context) (driverConn, error) {
	path, hasPath := c.config.RuntimeParams[searchPath]
	if c.pooled.Load() == nil {
		conn, err := c.dial(ctx, func(config *pgx.ConnConfig) { delete(config.RuntimeParams, searchPath) })
		if err != nil {
			return nil, err
		}
		pooled, err := isPooled(ctx, conn.Conn())
		if err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		c.pooled.Store(&pooled)
		if !pooled && !hasPath {
			return conn, nil
		}
		_ = conn.Close() // it has the wrong settings, and its work is done
	}
	if !*c.pooled.Load() {
		return c.dial(ctx, func(*pgx.ConnConfig) {})
	}
	conn, err := c.dial(ctx, suitPgBouncer)
	if err != nil {
		return nil, err
	}
	return newPooledConn(conn, path), nil
}

func (c *connector) dial(ctx context.Context, adjust func(*pgx.ConnConfig)) (*stdlib.Conn, error) {
	config := c.config.Copy()
	adjust(config)
	if c.credential != nil { // it caches a token, and renews one that is about to expire
		token, err := c.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{azureScope}})
		if err != nil {
			return nil, fmt.Errorf("getting a token for PostgreSQL, whose URL has no password: %w", err)
		}
		config.Password = token.Token
	}
	conn, err := stdlib.GetConnector(*config).Connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn.(*stdlib.Conn), nil
}
