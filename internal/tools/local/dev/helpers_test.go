package dev_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/project"
)

var scratch string

// TestMain lets the test binary be the CLI or Core Tools, by the name it is run under.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "onceward":
		os.Exit(cli.Main())
	case "func":
		fmt.Fprintln(os.Stderr, fakeCoreTools())
		os.Exit(1)
	}
	var err error
	if scratch, err = os.MkdirTemp("", "onceward-dev-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	// These tests link many apps, and debugging information is about half of that work.
	if err := os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -ldflags=-w"); err != nil {
		panic(err)
	}
	m.Run()
}

// alias returns a path to the test binary under another name.
func alias(t *testing.T, name string) string {
	self, err := os.Executable()
	must(t, err)
	path := filepath.Join(t.TempDir(), name)
	must(t, os.Symlink(self, path))
	return path
}

var compiledApp = sync.OnceValues(func() (string, error) { return compileApp("app") })

func compileApp(name string) (string, error) {
	binary := filepath.Join(scratch, name)
	p, err := project.Find(context.Background(), "testdata/"+name)
	if err != nil {
		return "", err
	}
	return binary, p.Compile(context.Background(), binary, project.Target{Flags: []string{"-ldflags=-s -w"}})
}

// output collects a log, and shows it if the test fails.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func newOutput(t *testing.T) *output {
	o := new(output)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + o.String())
		}
	})
	return o
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, text, func() bool { return strings.Contains(o.String(), text) })
}

// running is the test app under dev, in this process.
type running struct {
	*dev.Server
	log   *output
	marks string
}

func start(t *testing.T, opts dev.Options) running {
	t.Helper()
	r := running{log: newOutput(t), marks: t.TempDir()}
	var err error
	opts.Binary, err = compiledApp()
	must(t, err)
	if opts.Settings == nil {
		opts.Settings = map[string]string{}
	}
	if opts.DataDir == "" {
		opts.DataDir = t.TempDir()
	}
	opts.Log, opts.Settings["MARKS"] = r.log, r.marks
	r.Server, err = dev.Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func (r running) port() string { return r.URL[strings.LastIndex(r.URL, ":")+1:] }

func (r running) order(t *testing.T, name string) {
	t.Helper()
	onceward(t, 0, "send", "order.placed", `{"name":"`+name+`"}`, "--id", name, "--port", r.port())
}

// onceward runs a command line, checks its exit code and returns all that it printed.
func onceward(t *testing.T, code int, args ...string) string {
	t.Helper()
	var out output
	if got := cli.Run(t.Context(), args, &out, &out); got != code {
		t.Fatalf("onceward %.200q exited with %d, want %d:\n%s", args, got, code, &out)
	}
	return out.String()
}

func awaitMarks(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		eventually(t, "the mark "+name, func() bool { _, err := os.Stat(filepath.Join(dir, name)); return err == nil })
	}
}

var eventually = testenv.Eventually

// fetch returns the status and the body. Headers come in pairs.
func fetch(t *testing.T, method, url, body string, headers ...string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host, req.Close = req.Header.Get("Host"), true
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	must(t, err)
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", string(answer)))
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

var must = testenv.Must

// newModule copies the test app into a module of its own, outside this one.
func newModule(t *testing.T) string {
	const self = "github.com/onceward/onceward"
	root, err := filepath.Abs("../../../..")
	must(t, err)
	dir := t.TempDir()
	write(t, dir, "go.mod", strings.Replace(read(t, root, "go.mod"), self, "shop", 1)+
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", self, root))
	write(t, dir, "go.sum", read(t, root, "go.sum"))
	write(t, dir, "cmd/functions/main.go", read(t, "testdata/app/main.go"))
	return dir
}
