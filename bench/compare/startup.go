package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/local/npm"
	"github.com/onceward/onceward/internal/tools/project"
)

// startUp's size is the milliseconds for which a process idles before its memory is read.
var startUp = comparison{
	name: "start", title: "Start to first reply", full: 2000, quick: 50, prepare: prepareStartUp,
	targets: []target{{metric: elapsed, times: 15}, {metric: idleMemory, times: 3}, {metric: binarySize, atMost: 16}},
}

// nodePackages all run on Node.js 20.
var nodePackages = []string{"@azure/functions@4.17.1", "@azure/data-tables@13.3.2", "@azure/storage-blob@12.29.1", "@azure/eventgrid@5.12.0"}

// nodeApp only loads the packages: it builds no client and registers no function.
const nodeApp = `
for (const name of ["functions", "data-tables", "storage-blob", "eventgrid"]) require("@azure/" + name);
require("node:http").createServer((_, reply) => reply.end()).listen(process.env.FUNCTIONS_CUSTOMHANDLER_PORT, "127.0.0.1");`

func prepareStartUp(ctx context.Context, s *stage) ([]contender, error) {
	binary, err := buildForAzure(ctx, s)
	if err != nil {
		return nil, err
	}
	built, err := os.Stat(binary)
	if err != nil {
		return nil, err
	}
	installation := "compare" + strings.NewReplacer("@azure/", "-", "@", "-").Replace(strings.Join(nodePackages, ""))
	modules, err := npm.Install(ctx, s.progress, installation, nodePackages...)
	if err != nil {
		return nil, fmt.Errorf("this row needs Node.js 20 or later, with npm: %w", err)
	}

	var called atomic.Bool
	azure := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { called.Store(true) }))
	s.closers.AddFunc(azure.Close)
	env := []string{
		fmt.Sprintf("%s=AccountName=shop;AccountKey=%s;TableEndpoint=%s;BlobEndpoint=%[3]s", settings.Storage, accountKey, azure.URL),
		settings.TopicEndpoint + "=" + azure.URL, settings.TopicKey + "=" + accountKey,
	}
	idle := time.Duration(s.size) * time.Millisecond
	contenders := []contender{
		{name: "Onceward", run: func(ctx context.Context) (figures, error) {
			got, err := coldStart(ctx, exec.Command(binary), env, idle)
			if err != nil {
				return nil, err
			}
			got[binarySize] = float64(built.Size()) / 1e6
			if called.Load() {
				err = errors.New("it called a service while starting")
			}
			return got, err
		}},
		{name: "Node.js", run: func(ctx context.Context) (figures, error) {
			node := exec.Command("node", "--eval", nodeApp)
			node.Dir = modules
			return coldStart(ctx, node, env, idle)
		}},
	}
	for _, c := range contenders { // once untimed, so that neither waits for the disk
		_, err := c.run(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return contenders, nil
}

// buildForAzure compiles the reference app as "onceward build --zip" does.
func buildForAzure(ctx context.Context, s *stage) (binary string, err error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/onceward/onceward").Output()
	if err != nil {
		return "", fmt.Errorf("find the repository: run this as go -C bench run ./compare: %w", err)
	}
	dir, err := s.closers.TempDir("onceward-compare-")
	if err != nil {
		return "", err
	}
	app := project.Project{Root: strings.TrimSpace(string(root))}
	app.Dir = filepath.Join(app.Root, "cmd", "functions")
	binary = filepath.Join(dir, "functions")
	return binary, app.Compile(ctx, binary, bundle.Azure())
}

func coldStart(ctx context.Context, cmd *exec.Cmd, env []string, idle time.Duration) (figures, error) {
	p, err := launch(ctx, cmd, env...)
	if err != nil {
		return nil, err
	}
	defer p.Kill()
	time.Sleep(idle)
	_, resident, err := p.usage()
	return figures{elapsed: milliseconds(p.started), idleMemory: float64(resident) / 1e6}, err
}
