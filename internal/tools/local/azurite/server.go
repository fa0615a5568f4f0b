package azurite

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/tools/local/harness"
)

// The account that every Azurite accepts. Microsoft publishes its key.
const (
	Account = "devstoreaccount1"
	Key     = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

// launcher runs Azurite until its standard input closes, which happens on every
// system when the parent dies. Azurite's own signal handlers save its data, and
// each removes itself. They must not both run, as they would after Ctrl-C.
//
// Azurite decodes each piece of an entity's JSON as it arrives, which garbles a
// character that lies across two. So the launcher has Node.js decode those requests.
const launcher = `
require("diagnostics_channel").subscribe("http.server.request.start", ({request}) => {
	const isJSON = request.headers["content-type"]?.startsWith("application/json");
	if (isJSON && request.headers.dataserviceversion) request.setEncoding("utf8");
});
process.stdout.on("error", () => {});
process.stdin.on("end", () => {
	if (process.listenerCount("SIGINT") && process.listenerCount("SIGTERM")) process.emit("SIGTERM");
	setTimeout(process.exit, 5000).unref();
}).resume();
require(process.argv[1]);`

var listening = regexp.MustCompile(`Azurite (Blob|Queue|Table) service is successfully listening at http://[\d.]+:(\d+)`)

// Ports are where Azurite's services listen on 127.0.0.1.
type Ports struct {
	Blob, Queue, Table int
}

// DefaultPorts are the ones that UseDevelopmentStorage=true stands for.
var DefaultPorts = Ports{Blob: 10000, Queue: 10001, Table: 10002}

// ConnectionString is what the Azure SDKs need to reach these ports.
func (p Ports) ConnectionString() string { return p.ConnectionStringOf(Account) }

// ConnectionStringOf is ConnectionString for one of [Options.Accounts].
func (p Ports) ConnectionStringOf(account string) string {
	return fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=%s;AccountKey=%s;BlobEndpoint=%s;QueueEndpoint=%s;TableEndpoint=%s;",
		account, Key, endpoint(p.Blob, account), endpoint(p.Queue, account), endpoint(p.Table, account))
}

// Running reports whether Azurite, and not some other program, answers on the
// blob and table ports.
func (p Ports) Running(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return answers(ctx, endpoint(p.Blob, Account)+"?comp=list", "Azurite-Blob") && answers(ctx, endpoint(p.Table, Account)+"/Tables", "Azurite-Table")
}

func answers(ctx context.Context, url, server string) bool {
	reply, _ := harness.Fetch(ctx, harness.OneOff, http.MethodGet, url, nil)
	return strings.HasPrefix(reply.Header.Get("Server"), server)
}

func endpoint(port int, account string) string {
	return fmt.Sprintf("http://127.0.0.1:%d/%s", port, account)
}

// Options configure Start. The zero value is in memory, on free ports.
type Options struct {
	Ports Ports  // a zero port takes a free one
	Dir   string // where data is kept; empty for memory

	Accounts []string // the names to accept in place of Account, each with Key
}

// Server is a running Azurite. It exits when the process that started it does.
type Server struct {
	Ports
	cmd      *exec.Cmd
	lifeline io.Closer
}

// Start runs the installed Azurite and waits until it listens. The context
// bounds only that wait. Without Azurite the error is ErrNotInstalled.
func Start(ctx context.Context, opts Options) (*Server, error) {
	script, err := Find()
	if err != nil {
		return nil, err
	}
	args := []string{"-e", launcher, "--", script, "--silent", "--disableTelemetry", "--skipApiVersionCheck"}
	for service, port := range map[string]int{"blob": opts.Ports.Blob, "queue": opts.Ports.Queue, "table": opts.Ports.Table} {
		args = append(args, "--"+service+"Host", "127.0.0.1", "--"+service+"Port", strconv.Itoa(port))
	}
	if opts.Dir == "" {
		args = append(args, "--inMemoryPersistence")
	} else {
		err := os.MkdirAll(opts.Dir, 0o700)
		if err != nil {
			return nil, err
		}
		args = append(args, "--location", opts.Dir)
	}

	s := &Server{cmd: exec.Command("node", args...)}
	if len(opts.Accounts) > 0 {
		s.cmd.Env = append(s.cmd.Environ(), "AZURITE_ACCOUNTS="+strings.Join(opts.Accounts, ":"+Key+";")+":"+Key)
	}
	s.lifeline, err = s.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := s.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.cmd.Stderr = s.cmd.Stdout
	err = s.cmd.Start()
	if err != nil {
		return nil, fmt.Errorf("starting Azurite: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = s.cmd.Process.Kill() })()
	s.Ports, err = awaitPorts(output)
	if err != nil {
		_ = s.Stop()
		return nil, fmt.Errorf("starting Azurite: %w", cmp.Or(ctx.Err(), err))
	}
	// With --silent it prints nothing more until it stops, so the pipe cannot fill.
	return s, nil
}

// awaitPorts reads Azurite's output until it has named all three ports.
func awaitPorts(output io.Reader) (Ports, error) {
	var said strings.Builder
	ports := map[string]int{}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		said.WriteString("\n" + lines.Text())
		m := listening.FindStringSubmatch(lines.Text())
		if m != nil {
			ports[m[1]], _ = strconv.Atoi(m[2])
		}
		if len(ports) == 3 {
			return Ports{Blob: ports["Blob"], Queue: ports["Queue"], Table: ports["Table"]}, nil
		}
	}
	return Ports{}, fmt.Errorf("it exited, saying:%s", said.String())
}

// Stop lets Azurite save its data, and waits for it to exit. Call it once.
func (s *Server) Stop() error {
	_ = s.lifeline.Close()
	return s.cmd.Wait()
}
