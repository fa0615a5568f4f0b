package dev_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
)

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into, json.MatchCaseInsensitiveNames(true))
}

// fakeCoreTools is "func start" as documented: it demands the same settings, and
// knows the app only from the folder's files. The stand-in host does the invoking.
func fakeCoreTools() error {
	if len(os.Args) != 4 || os.Args[1] != "start" || os.Args[2] != "--port" {
		return fmt.Errorf("unknown arguments %q", os.Args[1:])
	}
	local := struct{ IsEncrypted bool }{true}
	var host struct {
		Version         string
		ExtensionBundle struct{ ID string }
		CustomHandler   struct {
			Description               struct{ DefaultExecutablePath string }
			EnableProxyingHTTPRequest bool
		}
	}
	switch err := errors.Join(readJSON("local.settings.json", &local), readJSON("host.json", &host)); {
	case err != nil:
		return err
	case local.IsEncrypted:
		return errors.New("failed to decrypt settings")
	case os.Getenv("FUNCTIONS_WORKER_RUNTIME") != "custom" || os.Getenv("AzureWebJobsStorage") == "":
		return errors.New("missing the worker runtime or AzureWebJobsStorage")
	case host.Version != "2.0" || host.ExtensionBundle.ID == "" || !host.CustomHandler.EnableProxyingHTTPRequest:
		return errors.New("unusable host.json")
	}
	app := devhost.App{Binary: "./" + host.CustomHandler.Description.DefaultExecutablePath, Env: os.Environ()}
	configs, _ := filepath.Glob("*/function.json")
	for _, path := range configs {
		var config struct {
			Bindings []struct {
				Type, Cardinality, Schedule, Route string
				Methods                            []string
			}
		}
		if err := readJSON(path, &config); err != nil {
			return err
		}
		b := config.Bindings[0]
		f := manifest.Function{
			Name: filepath.Dir(path), Schedule: b.Schedule, Method: strings.ToUpper(strings.Join(b.Methods, "")), BatchSize: len(b.Cardinality),
			Trigger: map[string]manifest.Trigger{"eventGridTrigger": manifest.Event, "timerTrigger": manifest.Timer, "httpTrigger": manifest.HTTP}[b.Type],
		}
		before, rest, catchAll := strings.Cut(b.Route, "{*")
		if f.Path = "/api/" + before; catchAll {
			f.Path += "{" + strings.TrimSuffix(rest, "}") + "...}"
		}
		app.Manifest.Functions = append(app.Manifest.Functions, f)
	}

	// The port opens before the functions are loaded.
	var loaded atomic.Pointer[devhost.Host]
	failed := make(chan error)
	go func() {
		failed <- http.ListenAndServe("127.0.0.1:"+os.Args[3], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if h := loaded.Load(); h != nil {
				h.ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}))
	}()
	h, err := devhost.Start(context.Background(), app, devhost.Options{})
	if err != nil {
		return err
	}
	loaded.Store(h)
	fmt.Println("Host started")
	return <-failed
}

func runUnderCoreTools(t *testing.T, name string) running {
	r := start(t, dev.Options{CoreTools: true, Settings: map[string]string{"AzureWebJobsStorage": testenv.Azurite(t)}})
	contains(t, fetch(t, "GET", r.URL+"/api/settings/FUNCTIONS_WORKER_RUNTIME", ""), "200 one custom")
	r.order(t, name)
	awaitMarks(t, r.marks, name)
	return r
}

func TestFakeCoreTools(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(alias(t, "func"))+string(os.PathListSeparator)+os.Getenv("PATH"))
	r := runUnderCoreTools(t, "fake-func")
	r.log.await(t, "Host started")
	r.Host.Kill()
	r.order(t, "fake-func-restarted")
	awaitMarks(t, r.marks, "fake-func-restarted")
}

func TestRealCoreTools(t *testing.T) {
	if _, err := exec.LookPath("func"); err != nil {
		t.Skip("needs Azure Functions Core Tools on PATH")
	}
	runUnderCoreTools(t, "real-func")
}

func TestMissingCoreTools(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := dev.Start(t.Context(), dev.Options{Binary: "unused", DataDir: t.TempDir(), CoreTools: true})
	contains(t, fmt.Sprint(err), "npm install --global azure-functions-core-tools@4")
}
