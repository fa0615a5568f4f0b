package cli_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// inQuarantine makes a store for the commands to find, with the events in quarantine.
func inQuarantine(t *testing.T, events ...string) {
	t.Chdir(t.TempDir())
	t.Setenv(settings.Store, "sqlite:"+filepath.Join(t.TempDir(), "rows.db"))
	on, err := services.OpenStorage(settings.From(map[string]string{settings.Store: os.Getenv(settings.Store)}))
	testenv.Must(t, err)
	o := operator.New(on, manifest.Manifest{Functions: []manifest.Function{{Name: "Take", Declaration: "Receipt"}}})
	for _, raw := range events {
		testenv.Must(t, o.Engine.Tasks.Quarantine(t.Context(), work.Call{Log: zap.NewNop()}, "Take", []byte(raw), errors.New("it is bad")))
	}
	testenv.Must(t, errors.Join(o.Close(), on.Close()))
}

// says runs a command line, checks its exit code and a part of what it prints, and returns its standard output.
func says(t *testing.T, code int, want string, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := cli.Run(t.Context(), args, &stdout, &stderr)
	if got != code || !strings.Contains(stdout.String()+stderr.String(), want) {
		t.Errorf("%q: exit %d, want %d and %q in\n%s%s", args, got, code, want, &stdout, &stderr)
	}
	return stdout.String()
}

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "ids")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestIDsComeFromAFileOrAPipe(t *testing.T) {
	var events []string
	for i := range 70 {
		events = append(events, fmt.Sprintf(`{"id":"e%d","type":"t"}`, i))
	}
	inQuarantine(t, events...)

	for _, format := range []string{"--json", "--json=false"} {
		listing := says(t, 0, "e69", "deadletters", "list", format)
		says(t, 0, "70 cancelled", "deadletters", "discard", "--dry-run", "--ids", saved(t, listing))
	}
	says(t, 2, "holds no ids", "deadletters", "discard", "--all", "--ids", saved(t, "\r\n"))
	says(t, 1, `the id ""`, "deadletters", "discard", "--all", "\r")
	says(t, 1, `the id "x", nor with 1 more`, "deadletters", "discard", "--ids", saved(t, "e1\nx\ny\n"))
	says(t, 2, "cut short", "deadletters", "discard", "--ids", saved(t, "["+strings.Repeat(`"e1","e2",`, 10_000)))
	says(t, 0, ": 2 cancelled.", "deadletters", "discard", "--dry-run", "--ids", saved(t, "e1"), "--ids", saved(t, "e2"))
	says(t, 0, "e1", "deadletters", "show", "e1\r")
	says(t, 0, "quarantined", "trace", "\ufeffe1\r")
	says(t, 0, ": 2 cancelled.", "deadletters", "discard", "--dry-run", "\ufeffe1\r", "\r", "e2\r")

	pipe, err := os.Open(saved(t, "e3\r\ne4\r\ne3\r\n"))
	testenv.Must(t, err)
	defer pipe.Close()
	stdin := os.Stdin
	defer func() { os.Stdin = stdin }()
	os.Stdin = pipe
	says(t, 0, ": 3 cancelled.", "jobs", "cancel", "--dry-run", "--ids", "-", "e5")
}

func TestShowKeepsBytesThatAreNotUTF8(t *testing.T) {
	inQuarantine(t, "{\"id\":\"e1\",\"type\":\"t\",\"data\":\"caf\xe9\"}")
	says(t, 0, `"data": "caf\xe9"`, "deadletters", "show", "e1")
	says(t, 0, `"payloadBase64": "eyJpZCI6ImUxIiwidHlwZSI6InQiLCJkYXRhIjoiY2Fm6SJ9"`, "deadletters", "show", "e1", "--json")
}
