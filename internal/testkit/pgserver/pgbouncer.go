package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/onceward/onceward/internal/tools/local/child"
)

// ErrNoPgBouncer reports that PgBouncer was not found.
var ErrNoPgBouncer = errors.New("pgbouncer is in neither /usr/sbin nor PATH")

// bouncerScript runs PgBouncer until its standard input closes.
const bouncerScript = `trap '' INT HUP; cd "$2"; "$1" pgbouncer.ini 2>log & read _; kill -KILL $!; wait; rm -rf "$2"`

// Round robin hands a client another server connection as often as it can.
const bouncerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
server_round_robin = 1
%s
`

// StartPgBouncer puts PgBouncer, in transaction mode, in front of a database that
// CreateDatabase made. It returns the URL that leads through it.
func StartPgBouncer(ctx context.Context, database string, settings ...string) (pooled string, stop func(), err error) {
	program, err := exec.LookPath("/usr/sbin/pgbouncer")
	if err != nil {
		program, err = exec.LookPath("pgbouncer")
		if err != nil {
			return "", nil, ErrNoPgBouncer
		}
	}
	target, urlErr := url.Parse(database)
	port, portErr := child.FreePort()
	owner, ownerErr := findOwner()
	err = errors.Join(urlErr, portErr, ownerErr)
	if err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "onceward-pgbouncer-")
	if err != nil {
		return "", nil, err
	}
	password, _ := target.User.Password()
	err = errors.Join(owner.takes(dir),
		owner.write(filepath.Join(dir, "users"), fmt.Sprintf("%q %q\n", target.User.Username(), password)),
		owner.write(filepath.Join(dir, "pgbouncer.ini"), fmt.Sprintf(bouncerConfig, target.Hostname(), target.Port(), port, strings.Join(settings, "\n"))))
	var end func() error
	if err == nil {
		end, err = owner.startScript(bouncerScript, program, dir)
	}
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	target.Host = fmt.Sprintf("127.0.0.1:%d", port)
	conn, err := backoff.Retry(ctx, func() (net.Conn, error) { return net.Dial("tcp", target.Host) },
		backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(30*time.Second))
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		return "", nil, errors.Join(fmt.Errorf("%w\n%s", err, log), end())
	}
	_ = conn.Close()
	return target.String(), func() { _ = end() }, nil
}
