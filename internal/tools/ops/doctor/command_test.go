package doctor_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/ops/doctor"
)

const secret = "c2VjcmV0c2VjcmV0"

// examine runs the command in a folder with that local.settings.json, and checks its exit code and its discretion.
func examine(t *testing.T, settingsFile string, args ...string) []doctor.Finding {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "ONCEWARD_") || strings.HasPrefix(name, "AzureWebJobs") {
			t.Setenv(name, "")
		}
	}
	t.Chdir(t.TempDir())
	if err := os.WriteFile("local.settings.json", []byte(settingsFile), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, errs strings.Builder
	code := cli.Run(t.Context(), append([]string{"doctor", "--json"}, args...), &out, &errs)
	var report doctor.Report
	if err := json.Unmarshal([]byte(out.String()), &report.Findings); err != nil {
		t.Fatalf("%v\n%s%s", err, &out, &errs)
	}
	if report.Failed() != (code == 1) {
		t.Errorf("exit code %d for\n%s", code, &out)
	}
	if strings.Contains(out.String()+errs.String(), secret) {
		t.Errorf("it printed a secret:\n%s%s", &out, &errs)
	}
	if entries, _ := os.ReadDir("."); len(entries) != 1 {
		t.Errorf("it left files behind: %v", entries)
	}
	return report.Findings
}

func values(pairs string) string { return `{"IsEncrypted": false, "Values": {` + pairs + `}}` }

func TestConnections(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "local.settings.json"), []byte(values(`"bus__fullyQualifiedNamespace": "x", "DB": "y"`)), 0o600); err != nil {
		t.Fatal(err)
	}
	var report doctor.Report
	report.Connections(dir, manifest.Manifest{Functions: []manifest.Function{
		{Name: "Bill", Trigger: trigger.ServiceBus, Source: manifest.Source{Connection: "Bus"}},
		{Name: "Meter", Trigger: trigger.EventHub, Source: manifest.Source{Connection: "Hubs"}},
		{Name: "Index", Trigger: trigger.Cosmos, Source: manifest.Source{Connection: "DB"}},
		{Name: "Mail", Trigger: manifest.Queue, Queue: "%MailQueue%", Source: manifest.Source{Connection: "Partner"}},
	}})
	unset := []string{"Hubs or Hubs__fully", "DB_leaseContainer is not set", "DB_start_Index is not set", "MailQueue is not set", "Partner or Partner__accountName"}
	if !slices.EqualFunc(report.Findings, unset, func(f doctor.Finding, start string) bool { return strings.HasPrefix(f.Message, start) }) {
		t.Errorf("got %+v", report.Findings)
	}
}

func TestSettings(t *testing.T) {
	for name, c := range map[string]struct {
		file  string
		level doctor.Level
		texts []string
	}{
		"none":           {"", doctor.Warning, []string{"no storage is set"}},
		"not JSON":       {`{"Values": {"AzureWebJobsStorage": ` + secret + `}}`, doctor.Problem, []string{"line 1"}},
		"no IsEncrypted": {`{"Values": {"A": "b"}}`, doctor.Warning, []string{`"IsEncrypted": false`}},
		"other runtime":  {values(`"FUNCTIONS_WORKER_RUNTIME": "node"`), doctor.Warning, []string{`"custom"`}},
		"misspelt":       {values(`"ONCEWARD_TOPIC_ENDPIONT": "` + secret + `"`), doctor.Warning, []string{"ENDPIONT"}},
		"quiet log":      {values(`"ONCEWARD_LOG_LEVEL": "warn"`), doctor.Warning, []string{"status line"}},
		"bad log level":  {values(`"ONCEWARD_LOG_LEVEL": "loud"`), doctor.Problem, []string{"ONCEWARD_LOG_LEVEL"}},
		"no topic":       {values(`"AzureWebJobsStorage": "` + secret + `"`), doctor.Problem, []string{"ONCEWARD_TOPIC_ENDPOINT is not set"}},
		"two mistakes": {
			values(`"AzureWebJobsStorage": "AccountKey=` + secret + `", "ONCEWARD_TOPIC_ENDPOINT": "` + secret + `", "ONCEWARD_TOPIC_KEY": "` + secret + `"`),
			doctor.Problem, []string{"needs AccountName", "ONCEWARD_TOPIC_ENDPOINT: "},
		},
	} {
		t.Run(name, func(t *testing.T) {
			findings := examine(t, c.file)
			for _, text := range c.texts {
				want(t, findings, "settings", c.level, text)
			}
			want(t, findings, "storage", doctor.Skipped)
		})
	}
}

func TestMissingStoreIsNotMade(t *testing.T) {
	findings := examine(t, values(`"ONCEWARD_STORE": "sqlite:rows.db", "ONCEWARD_BACKBONE": "native, kafka"`))
	want(t, findings, "settings", doctor.OK)
	want(t, findings, "storage", doctor.Problem, "rows.db")
	want(t, examine(t, "", "--settings"), "storage", doctor.Problem, "leave out --settings")
}

func storageAt(url, credential string) string {
	return values(fmt.Sprintf(`"AzureWebJobsStorage": "%s;BlobEndpoint=%[2]s/blob;QueueEndpoint=%[2]s/queue;TableEndpoint=%[2]s/table"`, credential, url))
}

// emptyAccount answers as an account with nothing in it, unless refuse returns an error's code.
func emptyAccount(t *testing.T, refuse func(*http.Request) string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("doctor sent a %s", r.Method)
		}
		status, code := http.StatusBadRequest, refuse(r)
		if code == "" {
			if status, code = http.StatusNotFound, "TableNotFound"; strings.HasPrefix(r.URL.Path, "/blob") {
				code = "ContainerNotFound"
			}
		}
		w.Header().Set("x-ms-error-code", code)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"odata.error":{"code":%q}}`, code)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestStorage(t *testing.T) {
	const key = "AccountName=test;AccountKey=" + secret
	newest := func(version string) func(*http.Request) string {
		return func(r *http.Request) string {
			if r.Header.Get("x-ms-version") > version {
				return "InvalidHeaderValue"
			}
			return ""
		}
	}
	want(t, examine(t, storageAt(emptyAccount(t, newest("2025-11-05")), key)), "azurite", doctor.Warning, "--skipApiVersionCheck")
	want(t, examine(t, storageAt(emptyAccount(t, newest("2020-01-01")), key)), "storage", doctor.Problem, "too old", "--skipApiVersionCheck")
	refused := emptyAccount(t, func(*http.Request) string { return "AuthenticationFailed" })
	want(t, examine(t, storageAt(refused, key)), "storage", doctor.Problem, "rotated")

	hangsUp := emptyAccount(t, func(*http.Request) string { panic(http.ErrAbortHandler) })
	want(t, examine(t, storageAt(hangsUp, "SharedAccessSignature=sig="+secret)), "storage", doctor.Problem, "Start Azurite")
}

func TestAzurite(t *testing.T) {
	findings := examine(t, values(fmt.Sprintf(`"AzureWebJobsStorage": %q`, testenv.Azurite(t))))
	want(t, findings, "storage", doctor.OK, "Azurite")
	want(t, findings, "sweep", doctor.Problem, "no sweep has ever run")
	if text := fmt.Sprint(findings); strings.Contains(text, "skipApiVersionCheck") {
		t.Errorf("this Azurite skips the check, but: %s", text)
	}
}

func TestHandlerTimeoutAboveTheHosts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "host.json")
	if err := os.WriteFile(path, []byte(`{"functionTimeout": "00:01:00", /* a comment */}`), 0o644); err != nil {
		t.Fatal(err)
	}
	var report doctor.Report
	report.Host(path, manifest.Manifest{Functions: []manifest.Function{{Name: "Quick", TimeoutSeconds: 25}}})
	want(t, report.Findings, "host", doctor.OK)
	report.Host(path, manifest.Manifest{Functions: []manifest.Function{{Name: "Slow", TimeoutSeconds: 90}}})
	want(t, report.Findings, "host", doctor.Problem, "1m40s that Slow", "runtime.Timeout")
}
