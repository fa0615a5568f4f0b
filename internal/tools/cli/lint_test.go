package cli_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/lint"
	"github.com/onceward/onceward/internal/tools/project"
)

const module = "github.com/onceward/onceward"

// byLibrary has mistakes that only the types of other modules give away.
const byLibrary = `package app

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/google/uuid"

	"shop.example/app/helpers"
	"github.com/onceward/onceward"
)

func Save(ctx context.Context, credential azcore.TokenCredential) error {
	_, err := helpers.Update(ctx, uuid.NewString(), func(*onceward.Tx) error {
		_, err := credential.GetToken(ctx, policy.TokenRequestOptions{})
		return err
	})
	return err
}
`

func readSource(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	testenv.Must(t, err)
	return strings.ReplaceAll(string(text), module+"/internal/tools/lint/testdata", "shop.example/app")
}

// enterApp changes to a new module that uses this one, and holds the files and the helpers.
func enterApp(t *testing.T, files map[string]string) {
	t.Helper()
	checkout, err := filepath.Abs("../../..")
	testenv.Must(t, err)
	files["helpers/helpers.go"], files["go.sum"] = readSource(t, "../lint/testdata/helpers/helpers.go"), readSource(t, "../../../go.sum")
	files["go.mod"] = strings.Replace(readSource(t, "../../../go.mod"), module, "shop.example/app", 1) +
		"require " + module + " v0.0.0\nreplace " + module + " => \"" + filepath.ToSlash(checkout) + "\"\n"
	t.Chdir(t.TempDir())
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOWORK", "off")
	for name, text := range files {
		testenv.Must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		testenv.Must(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func runLint(t *testing.T, wantCode int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if code := cli.Run(t.Context(), append([]string{"lint"}, args...), &out, &errs); code != wantCode {
		t.Fatalf("lint %v exited with %d, want %d:\n%s%s", args, code, wantCode, &out, &errs)
	}
	return out.String(), errs.String()
}

func TestLintAndVetAgree(t *testing.T) {
	// A tool stamped with its commit would make vet analyse every dependency again after each commit.
	vettool := filepath.Join(t.TempDir(), "oncewardvet.exe")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", vettool, "../../../cmd/oncewardvet").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, built)
	}
	enterApp(t, map[string]string{"app.go": byLibrary, "app_test.go": strings.Replace(byLibrary, "func Save", "func saveInATest", 1)})

	out, _ := runLint(t, 1, "--json")
	var findings []lint.Finding
	testenv.Must(t, json.Unmarshal([]byte(out), &findings))
	if len(findings) != 2 || findings[0].Check != "unstable-partition" || findings[1].Check != "effect-in-closure" ||
		findings[0].File != "app.go" || findings[0].Line != 15 {
		t.Fatalf("findings: %s", out)
	}
	vetted, err := exec.CommandContext(t.Context(), "go", "vet", "-vettool="+vettool, "./...").CombinedOutput()
	for _, f := range findings {
		if err == nil || !strings.Contains(string(vetted), f.Message) {
			t.Errorf("go vet ended with %v, and lacks %q:\n%s", err, f.Message, vetted)
		}
	}
	if strings.Contains(string(vetted), "app_test.go") {
		t.Errorf("go vet checked a test file:\n%s", vetted)
	}
}

func TestLintFixes(t *testing.T) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	want := crlf(readSource(t, "../lint/testdata/fixable/fixable.go.golden"))
	enterApp(t, map[string]string{"app.go": crlf(readSource(t, "../lint/testdata/fixable/fixable.go"))})

	out, summary := runLint(t, 1, "--fix")
	if got := readSource(t, "app.go"); got != want {
		t.Errorf("the fixed file is:\n%s", got)
	}
	if !strings.Contains(summary, "Fixed 9 of 9") || strings.Count(out, "\n") != 5 || strings.Count(out, "(empty-text)\n") != 5 {
		t.Errorf("only the five new steps' costs should be left:\n%s%s", summary, out)
	}
	testenv.Must(t, os.WriteFile("app.go", []byte(strings.ReplaceAll(want, `, "", `, `, "a cost", `)), 0o600))
	if out, _ := runLint(t, 0, "--json"); strings.Join(strings.Fields(out), "") != "[]" {
		t.Errorf("a clean app gave %q", out)
	}
}

func TestLintRefusesWhatItCannotCheck(t *testing.T) {
	enterApp(t, map[string]string{"broken/broken.go": "package broken\n\nvar _ = missing\n", "empty/README": ""})
	for pattern, want := range map[string]string{
		"./broken":         "undefined: missing",
		"./absent":         "absent",
		"./empty/...":      "no packages match ./empty/...",
		"broken/broken.go": "not files",
	} {
		if _, stderr := runLint(t, 1, pattern); !strings.Contains(stderr, want) {
			t.Errorf("lint %s said %q, want %q in it", pattern, stderr, want)
		}
	}
}

func TestLintOfAnAppCoversWhatItImports(t *testing.T) {
	enterApp(t, map[string]string{
		"cmd/functions/main.go": "package main\n\nimport _ \"shop.example/app/orders\"\n\nfunc main() {}\n",
		"orders/orders.go":      byLibrary,
		"drafts/drafts.go":      byLibrary,
	})
	t.Setenv("GOOS", "plan9") // The app is compiled for this machine, whatever the shell has exported.
	root, err := os.Getwd()
	testenv.Must(t, err)
	findings, err := lint.CheckApp(t.Context(), project.Project{Root: root, Dir: filepath.Join(root, "cmd", "functions")})
	if err != nil || len(findings) != 2 {
		t.Fatalf("got %v and %v, want two findings", findings, err)
	}
	for _, f := range findings {
		if f.File != filepath.Join("orders", "orders.go") || !f.StopsBuild {
			t.Errorf("got %v, want one that stops the build, in orders.go", f)
		}
	}
}
