// Package pgserver runs a throwaway PostgreSQL cluster for tests and benchmarks.
package pgserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/tools/local/child"
)

// ErrNotInstalled reports that PostgreSQL's server programs were not found.
var ErrNotInstalled = errors.New("PostgreSQL's initdb is in neither /usr/lib/postgresql/*/bin nor PATH")

// janitor waits for its standard input to close, and then removes the cluster.
const janitor = `trap '' INT TERM HUP; read _; "$1" stop -D "$2/data" -m immediate; rm -rf "$2"`

// Options configure Start.
type Options struct {
	// Durable keeps PostgreSQL's default of syncing each commit to disk. Without
	// it commits still survive Restart, but would not survive a power cut.
	Durable bool
	// Settings are further lines for postgresql.conf, such as "shared_buffers = 1GB".
	Settings []string
}

// Server is a running cluster on a free loopback port. It is stopped and
// deleted when the process that started it exits.
type Server struct {
	bin, dir string
	port     int
	password string
	owner    owner
	stop     func() error
}

// Start creates a cluster and waits until it accepts connections. Under root it
// runs as the user postgres.
func Start(ctx context.Context, opts Options) (_ *Server, err error) {
	s := &Server{password: rand.Text()}
	s.bin, err = findPrograms()
	if err != nil {
		return nil, err
	}
	s.owner, err = findOwner()
	if err != nil {
		return nil, err
	}
	s.dir, err = os.MkdirTemp("", "onceward-postgres-")
	if err != nil {
		return nil, err
	}
	s.stop, err = s.owner.startScript(janitor, filepath.Join(s.bin, "pg_ctl"), s.dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	err = s.boot(ctx, opts)
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return nil, errors.Join(fmt.Errorf("%w%s", err, log), s.Stop())
	}
	return s, nil
}

func (s *Server) boot(ctx context.Context, opts Options) error {
	password := filepath.Join(s.dir, "password")
	err := errors.Join(s.owner.write(password, s.password), s.owner.takes(s.dir))
	if err != nil {
		return err
	}
	err = s.run(ctx, "initdb", "-D", "data", "-U", "postgres", "--pwfile", password, "--auth", "password",
		"--encoding", "UTF8", "--no-locale", "--no-sync")
	if err != nil {
		return err
	}
	s.port, err = child.FreePort()
	if err != nil {
		return err
	}
	if slices.Contains(opts.Settings, TLS) {
		err := s.writeCertificate()
		if err != nil {
			return err
		}
	}
	settings := append([]string{
		"listen_addresses = '127.0.0.1'",
		"port = " + strconv.Itoa(s.port),
		"unix_socket_directories = ''",
		"max_connections = 300",
		"fsync = " + strconv.FormatBool(opts.Durable),
	}, opts.Settings...)
	err = s.owner.write(filepath.Join(s.dir, "data", "postgresql.auto.conf"), strings.Join(settings, "\n")+"\n")
	if err != nil {
		return err
	}
	return s.run(ctx, "pg_ctl", "start", "-D", "data", "-l", "log")
}

// CreateDatabase adds an empty database and returns its URL.
func (s *Server) CreateDatabase(ctx context.Context) (string, error) {
	name := "db_" + strings.ToLower(rand.Text())
	err := s.run(ctx, "createdb", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-U", "postgres", name)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/%s?sslmode=disable", s.password, s.port, name), nil
}

// Restart crashes the server, and waits until it has recovered on the same port.
func (s *Server) Restart(ctx context.Context) error {
	return s.run(ctx, "pg_ctl", "restart", "-D", "data", "-l", "log", "-m", "immediate")
}

// Stop ends the server and deletes its data. Call it once.
func (s *Server) Stop() error { return s.stop() }

// startScript runs a shell script. Its standard input closes when stop is called, or this process dies.
func (o owner) startScript(script string, args ...string) (stop func() error, err error) {
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	o.runs(cmd)
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() error {
		_ = lifeline.Close()
		return cmd.Wait()
	}, cmd.Start()
}

// write creates a file that only the owner can read.
func (o owner) write(path, content string) error {
	return errors.Join(os.WriteFile(path, []byte(content), 0o600), o.takes(path))
}

func (s *Server) run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, program), args...)
	cmd.Dir = s.dir
	// The caller's PG variables describe some other server.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "PGPASSWORD="+s.password, "LC_ALL=C")
	s.owner.runs(cmd)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// findPrograms returns the folder of Debian's newest PostgreSQL, or of the one on PATH.
func findPrograms() (string, error) {
	if runtime.GOOS == "windows" {
		return "", fmt.Errorf("%w: Windows is not supported", ErrNotInstalled)
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) > 0 {
		return filepath.Dir(slices.MaxFunc(found, cmp.Compare)), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", ErrNotInstalled
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}
