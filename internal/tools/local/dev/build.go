package dev

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/project"
	"github.com/onceward/onceward/internal/tools/terminal"
)

// built is an app in a folder of its own, so that the next build never touches a running binary.
type built struct {
	devhost.App
	folder string
}

// build makes the same folder as "onceward build", so it finds the same mistakes.
func (s *Server) build(ctx context.Context) (app built, err error) {
	binary := s.opts.Binary
	if binary == "" {
		binary = s.path(buildsDir, "latest.exe") // With a fixed name, Go links it again only after a change.
		err := s.compile(ctx, binary)
		if err != nil {
			return app, err
		}
	}
	app.Env, err = s.environment()
	if err != nil {
		return app, err
	}
	app.Manifest, err = project.Describe(ctx, binary, app.Env...)
	if err != nil {
		return app, err
	}
	if s.guest != "" {
		err := s.guest.Check(app.Manifest)
		if err != nil {
			return app, err
		}
	}
	host, err := bundle.ReadHost(s.opts.Project.File(bundle.HostFile))
	if err != nil {
		return app, err
	}
	layout, err := bundle.New(host, app.Manifest, runtime.GOOS)
	if err != nil {
		return app, err
	}
	app.FunctionTimeout, err = host.FunctionTimeout()
	if err != nil {
		return app, err
	}
	app.Queues, err = host.For(app.Manifest).Queues()
	if err != nil {
		return app, err
	}
	app.folder = s.path(buildsDir, "running", time.Now().Format("150405.000000"))
	app.Binary = filepath.Join(app.folder, layout.Executable)
	app.Dir = s.opts.Project.Root
	// A process that forked now would inherit the open binary, which could then not be run: "text file busy".
	syscall.ForkLock.RLock()
	err = layout.WriteFolder(app.folder, binary)
	syscall.ForkLock.RUnlock()
	if err != nil || !s.opts.CoreTools {
		return app, err
	}
	app.Dir = app.folder // the settings reach Core Tools through its environment, never the disk
	return app, os.WriteFile(filepath.Join(app.folder, file.Name), []byte(`{"IsEncrypted":false,"Values":{"FUNCTIONS_WORKER_RUNTIME":"custom"}}`), 0o600)
}

func (s *Server) compile(ctx context.Context, binary string) error {
	if s.Host == nil { // During a rebuild, the running app's log is using the terminal.
		defer terminal.StartProgress(s.opts.Log, "Compiling the app").Done()
	}
	return s.opts.Project.Compile(ctx, binary, project.Target{})
}

// subscribe points the grid at the functions of the app that is running.
func (s *Server) subscribe(m manifest.Manifest) {
	s.topic.subscribe(map[*Server]manifest.Manifest{s: m})
	if slices.ContainsFunc(m.Functions, func(f manifest.Function) bool { return f.Path == PublishPath && f.Method == http.MethodPost }) {
		s.log.from("dev")("POST %s is the topic here, so the app's function at that route cannot be reached", PublishPath)
	}
}

// rebuild swaps in the source as it now is. On any failure the old app goes on.
func (s *Server) rebuild(ctx context.Context) {
	say := s.log.from("dev")
	start := time.Now()
	say("rebuilding")
	s.stopLint()
	app, err := s.build(ctx)
	if err == nil {
		err = s.Host.Replace(ctx, app.App)
	}
	switch {
	case ctx.Err() != nil:
	case err != nil:
		_ = os.RemoveAll(app.folder)
		say("the last good build is still running, because %v", err)
	default:
		_ = os.RemoveAll(s.folder) // If this fails, Close removes it with the other builds.
		s.folder = app.folder
		say("reloaded in %s", time.Since(start).Round(10*time.Millisecond))
		s.startLint(ctx)
	}
}
