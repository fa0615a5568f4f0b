package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/internal/tools/local/child"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/oncetest"
)

const module = "github.com/onceward/onceward"

func (t *trial) goCommand(dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.ctx, "go", args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok {
		err = fmt.Errorf("go %s: %s", args[0], exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// cli builds the command, and returns it with the repository's root.
func (t *trial) cli() (root, binary string, err error) {
	root, err = t.goCommand("", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", "", err
	}
	binary = filepath.Join(t.dir, "bin", "onceward")
	_, err = t.goCommand(root, "build", "-o", binary, "./cmd/onceward")
	return root, binary, err
}

// command times a process from its start to its end.
func (t *trial) command(cmd *exec.Cmd) (output string, err error) {
	var out bytes.Buffer
	cmd.Stdout = &out
	cmd.Stderr = &out
	began := time.Now()
	err = cmd.Start()
	if err != nil {
		return "", err
	}
	// The kernel's figure for an ended child includes what its parent had resident.
	for _, peak, gone := usage(cmd.Process.Pid); gone == nil; _, peak, gone = usage(cmd.Process.Pid) {
		t.peak = peak
		time.Sleep(5 * time.Millisecond)
	}
	err = cmd.Wait()
	t.took = time.Since(began)
	t.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return out.String(), err
}

const mainSource = `package main

import (
	"net/http"
	"os"

	"MODULE/handlers"
	"MODULE/idempotency"
	"MODULE/runtime"
)

var more []func(*runtime.App)

func main() {
	app, _ := handlers.NewApp(os.Getenv)
	for _, register := range more {
		register(app)
	}
	runtime.OnHTTP(app, "Edit", "GET /api/edit", idempotency.Converges("only reads"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Write([]byte("EDIT"))
	}))
	app.Main()
}
`

const handlerSource = `package main

import (
	"context"

	"MODULE"
	"MODULE/idempotency"
	"MODULE/runtime"
)

type orderNUMBER struct{ SKU string; Count int }

func init() {
	more = append(more, func(app *runtime.App) {
		runtime.OnEvent(app, "ReserveNUMBER", onceward.EventType[orderNUMBER]("placed.NUMBER"), idempotency.Receipt("one commit"), reserveNUMBER)
	})
}

func countNUMBER(ctx context.Context) error { return ctx.Err() }

func reserveNUMBER(ctx context.Context, e onceward.Event[orderNUMBER]) error {
	tail, err := onceward.Commit(ctx, onceward.Table("stock").Partition(e.Data.SKU), "reserve", func(tx *onceward.Tx) error {
		tx.Put("last", e.Data)
		return nil
	})
	if err != nil {
		return err
	}
	tail.Do("count", "the chart misses one order", countNUMBER)
	return nil
}
`

// generate writes a module of the reference app and that many more handlers, of which the first fails after its commit.
func (t *trial) generate(handlers int) (cli string, err error) {
	root, cli, err := t.cli()
	if err != nil {
		return "", err
	}
	mod, modErr := os.ReadFile(filepath.Join(root, "go.mod"))
	sum, sumErr := os.ReadFile(filepath.Join(root, "go.sum"))
	err = cmp.Or(modErr, sumErr, t.write("go.sum", string(sum)), t.write("main.go", mainSource),
		t.write("go.mod", strings.Replace(string(mod), module, "example.com/wide", 1)+fmt.Sprintf("\nrequire MODULE v0.0.0\nreplace MODULE => %q\n", root)))
	for i := range handlers {
		source := handlerSource
		if i == 0 {
			source = strings.Replace(source, "countNUMBER)\n\treturn nil", "countNUMBER)\n\treturn countNUMBER(ctx)", 1)
		}
		err = cmp.Or(err, t.write(fmt.Sprintf("reserve%d.go", i), strings.ReplaceAll(source, "NUMBER", strconv.Itoa(i))))
	}
	return cli, err
}

func (t *trial) write(name, content string) error {
	return os.WriteFile(filepath.Join(t.dir, name), []byte(strings.ReplaceAll(content, "MODULE", module)), 0o600)
}

// dev runs the command, and records how long it took to be ready.
func (t *trial) dev(cli string) (p *child.Process, url string, err error) {
	cmd := exec.Command(cli, "dev", "--port", "0")
	began := time.Now()
	cmd.Dir = t.dir
	var ready, last atomic.Pointer[string]
	last.Store(new(""))
	p, err = child.Start(cmd, func(line string) {
		last.Store(&line)
		_, rest, ok := strings.Cut(line, "ready at ")
		if ok {
			ready.Store(&strings.Fields(rest)[0])
		}
	})
	if err != nil {
		return nil, "", err
	}
	t.closers.AddFunc(func() { p.Stop(10 * time.Second) })
	err = p.Await(t.ctx, func() bool { return ready.Load() != nil })
	if err != nil {
		return nil, "", fmt.Errorf("%w: %s", err, *last.Load())
	}
	t.took = time.Since(began)
	t.cpu, t.peak, err = usage(p.PID())
	return p, *ready.Load(), err
}

// answers waits until the generated app answers with an edit.
func (t *trial) answers(url, edit string) error {
	return t.until("the app to answer "+edit, func() (bool, error) {
		reply, err := harness.Fetch(t.ctx, http.DefaultTransport, http.MethodGet, url+"/api/edit", nil)
		return string(reply.Body) == edit, err
	})
}

func devCycle(t *trial, handlers int) error {
	cli, err := t.generate(handlers)
	if err != nil {
		return err
	}
	first, _, err := t.dev(cli) // fills the build cache
	if err != nil {
		return err
	}
	first.Stop(10 * time.Second)
	p, url, err := t.dev(cli)
	if err != nil {
		return err
	}
	t.note("from a saved edit to its answer; the start took %s", short(t.took))
	edit := time.Now().Format(time.RFC3339Nano) // which no cache has seen
	return cmp.Or(t.answers(url, "EDIT"), t.measure(p.PID(), func() error {
		return cmp.Or(t.write("main.go", strings.Replace(mainSource, "EDIT", edit, 1)), t.answers(url, edit))
	}))
}

// lint runs the command twice, since the first run fills the build cache.
func (t *trial) lint(cli, dir string, findings int, packages ...string) (err error) {
	var output string
	for range 2 {
		cmd := exec.CommandContext(t.ctx, cli, append([]string{"lint", "--json"}, packages...)...)
		cmd.Dir = dir
		output, err = t.command(cmd)
	}
	t.note("findings: %d", findings)
	if strings.Count(output, `"file"`) != findings || (err == nil) != (findings == 0) {
		return errors.Join(fmt.Errorf("want %d findings, got %.500s", findings, output), err)
	}
	return nil
}

func lintReference(t *trial, _ int) error {
	root, cli, err := t.cli()
	if err != nil {
		return err
	}
	return t.lint(cli, root, 0, "./cmd/functions", "./handlers/...", "./handlers/chat")
}

func lintGenerated(t *trial, handlers int) error {
	cli, err := t.generate(handlers)
	if err != nil {
		return err
	}
	return t.lint(cli, t.dir, 1)
}

const (
	messagesSetting = "WIDE_MESSAGES"
	parallelSetting = "WIDE_PARALLEL"
)

func explorer(t *trial, messages int) error { return t.explore(messages, false) }

func parallelExplorer(t *trial, messages int) error { return t.explore(messages, true) }

func (t *trial) explore(messages int, parallel bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(t.ctx, self, "-test.v")
	cmd.Env = []string{roleSetting + "=" + asExplorer, messagesSetting + "=" + strconv.Itoa(messages), parallelSetting + "=" + strconv.FormatBool(parallel)}
	output, err := t.command(cmd)
	t.found = regexp.MustCompile(`\d+ steps, \d+ faults`).FindString(output)
	if err != nil || t.found == "" {
		return errors.Join(fmt.Errorf("the exploration failed: %s", output[max(len(output)-1000, 0):]), err)
	}
	return nil
}

// explore is a test binary of one test.
func explore() {
	messages, _ := strconv.Atoi(os.Getenv(messagesSetting))
	var options []oncetest.ExploreOption
	if os.Getenv(parallelSetting) == "true" {
		options = append(options, oncetest.Parallel())
	}
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "Explore", F: func(t *testing.T) {
		oncetest.Explore(t, referenceApp, func(_ testing.TB, w *oncetest.World) {
			w.Call(http.MethodPut, roomPath(0), chat.Room{Members: users(2)}).Want(http.StatusOK)
			for i := range messages {
				w.Call(http.MethodPost, roomPath(0)+"/messages", chat.Draft{UserID: user(0), Text: fmt.Sprint(text, i)}).Want(http.StatusCreated)
			}
		}, options...)
	}}}, nil, nil)
}
