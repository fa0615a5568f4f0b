package bundle_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/build/bundle"
)

var (
	sweep  = manifest.Function{Name: "Sweep", Trigger: manifest.Timer, Declaration: "Converges", Schedule: "*/10 * * * * *", TimeoutSeconds: 25, BuiltIn: true}
	order  = manifest.Function{Name: "Order", Trigger: manifest.HTTP, Declaration: "Receipt", Method: "POST", Path: "/api/orders"}
	anyone = manifest.Function{Name: "Any", Trigger: manifest.HTTP, Declaration: "Receipt", Method: "POST", Path: "/api/{name}", Anonymous: true}
)

var must = testenv.Must

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func layOut(t *testing.T, hostJSON, goos string, functions ...manifest.Function) (bundle.Bundle, error) {
	t.Helper()
	host, err := bundle.ReadHost(write(t, t.TempDir(), "host.json", hostJSON))
	if err != nil {
		return bundle.Bundle{}, err
	}
	return bundle.New(host, manifest.Manifest{Functions: functions}, goos)
}

func compact(text []byte) string {
	v := jsontext.Value(slices.Clone(text))
	_ = v.Compact()
	return string(v)
}

func TestFunctionJSON(t *testing.T) {
	web := func(path string) manifest.Function {
		return manifest.Function{Name: "Fun", Trigger: manifest.HTTP, Declaration: "Receipt", Method: "GET", Path: path, Anonymous: true}
	}
	for _, c := range []struct {
		function manifest.Function
		want     string // in the file, or in the error
	}{
		{manifest.Function{Name: "Fun", Trigger: manifest.Job, Declaration: "Leased", JobType: "j"}, `[{"type":"eventGridTrigger","direction":"in","name":"event"}]`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Event, BatchSize: 5}, `"name":"event","cardinality":"many"}]`},
		{sweep, `[{"type":"timerTrigger","direction":"in","name":"timer","schedule":"*/10 * * * * *"}]`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Queue, Queue: "work"}, `"name":"queued","connection":"AzureWebJobsStorage","dataType":"binary","queueName":"work"}]`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Timer, Declaration: "Converges", Schedule: "* * * * *"}, `"retry":{"delayInterval":"00:00:30","maxRetryCount":10,"strategy":"fixedDelay"}`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Timer, Declaration: "Unsafe", Schedule: "* * * * *"}, `"schedule":"* * * * *","useMonitor":false}]}`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Timer, Declaration: "Converges", Schedule: "0 9 * * Mon", Zone: "Europe/Berlin"}, `"schedule":"0 0 7,8 * * *"`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Timer, Declaration: "Converges", Schedule: "0 9 * * Mon", Zone: "Berlin"}, "not an IANA name"},
		{manifest.Function{Name: "Fun", Trigger: manifest.Timer, Declaration: "Converges", Schedule: "%NIGHTLY%"}, `"schedule":"%NIGHTLY%"`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Timer, Declaration: "Converges", Schedule: "%NIGHTLY%", Zone: "UTC"}, "cannot come from a setting"},
		{manifest.Function{Name: "Fun", Trigger: manifest.Queue, Queue: "work-%STAGE%"}, `"queueName":"work-%STAGE%"`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Queue, Queue: "work", Source: manifest.Source{Connection: "Partner"}}, `"connection":"Partner"`},
		{manifest.Function{Name: "Fun", Trigger: trigger.Cosmos, Source: manifest.Source{Connection: "DB", Path: "a/b", FromBeginning: true}}, `"startFromBeginning":true}`},
		{manifest.Function{Name: "Fun", Trigger: manifest.Queue, Queue: "%STAGE"}, "lower-case letters"},
		{manifest.Function{Name: "Fun", Trigger: trigger.ServiceBus, Source: manifest.Source{Connection: "Bus", Path: "%Topic%/subscriptions/%Reader%"}}, `"subscriptionName":"%Reader%","topicName":"%Topic%"`},
		{order, `[{"type":"httpTrigger","direction":"in","name":"req","authLevel":"function","methods":["post"],"route":"orders"},{"type":"http","direction":"out","name":"res"}]`},
		{web("/api/rooms/{room}/{file...}"), `"authLevel":"anonymous","methods":["get"],"route":"rooms/{room}/{*file}"`},
		{web("/api/files/"), "no slash at its end"},
		{web("/api/files/{$}"), `"route":"files"`},
		{web("/api/Administer"), "begin with admin"},
		{web("/api/{$}"), "under /api/"},
		{web("/orders"), "under /api/"},
		{manifest.Function{Name: "Host", Trigger: manifest.Event}, `not "host"`},
		{manifest.Function{Name: "../up", Trigger: manifest.Event}, "starts with a letter"},
		{manifest.Function{Name: "Handler", Trigger: manifest.Event}, "also the folder"},
	} {
		b, err := layOut(t, "", "linux", c.function)
		got := compact(b.Files[c.function.Name+"/function.json"])
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v gave\n%s\nwant %s", c.function, got, c.want)
		}
	}
}

func TestBrokersAreAskedForBytesAndNeverSkipAFailure(t *testing.T) {
	b, err := layOut(t, "", "linux",
		manifest.Function{Name: "Bill", Trigger: trigger.ServiceBus, Source: manifest.Source{Connection: "Bus", Path: "orders/subscriptions/billing", Sessions: true}},
		manifest.Function{Name: "Meter", Trigger: trigger.EventHub, Source: manifest.Source{Connection: "Hubs", Path: "readings"}},
		manifest.Function{Name: "Index", Trigger: trigger.Cosmos, Source: manifest.Source{Connection: "DB", Path: "shop/orders"}, Formerly: []string{"Old"}})
	must(t, err)
	if !strings.Contains(compact(b.Files["host.json"]), `"cosmosDB":{"serializerSettings":{"dateParseHandling":"None"}}`) {
		t.Errorf("the host would rewrite an item's dates: %s", b.Files["host.json"])
	}
	for name, parts := range map[string][]string{
		"Bill":                {`"dataType":"binary"`, `"isSessionsEnabled":true`, `"subscriptionName":"billing","topicName":"orders"`},
		"Bill-OncewardRescue": {`"dataType":"binary"`, `"isSessionsEnabled":false`, `"subscriptionName":"billing/$DeadLetterQueue"`},
		"Meter":               {`"cardinality":"many"`, `"consumerGroup":"$Default","dataType":"binary"`, `"maxRetryCount":-1`},
		"Index":               {`"leaseContainerPrefix":"Old."`, `"startFromTime":"%DB_start_Old%"`, `"maxRetryCount":-1`},
	} {
		for _, part := range parts {
			if got := compact(b.Files[name+"/function.json"]); !strings.Contains(got, part) {
				t.Errorf("%s lacks %s: %s", name, part, got)
			}
		}
	}
}

func TestHostJSONIsHonouredAndCompleted(t *testing.T) {
	b, err := layOut(t, "\ufeff{ // mine\r\n\"version\": 2.0, \"logging\": {\"logLevel\": {\"default\": \"Warning\"}},\r\n"+
		`"CustomHandler": {"description": {"DefaultExecutablePath": ".\\bin\\app", "arguments": ["-v"]}},}`, "windows", order)
	must(t, err)
	want := `{"customHandler":{"description":{"arguments":["-v"],"defaultExecutablePath":"bin/app.exe"},"enableProxyingHttpRequest":true},` +
		`"extensionBundle":{"id":"Microsoft.Azure.Functions.ExtensionBundle","version":"[4.*, 5.0.0)"},"logging":{"logLevel":{"default":"Warning"}},"version":"2.0"}`
	if got := compact(b.Files["host.json"]); got != want || b.Executable != "bin/app.exe" {
		t.Errorf("got %s for %s", got, b.Executable)
	}
}

func TestAQueueFunctionsRetriesOutlastAnOutageUnlessTheUserSaysOtherwise(t *testing.T) {
	b, err := layOut(t, `{"extensions":{"queues":{"MaxDequeueCount":7}}}`, "linux", manifest.Function{Name: "Work", Trigger: manifest.Queue, Queue: "work"})
	must(t, err)
	if got := compact(b.Files["host.json"]); !strings.Contains(got, `"queues":{"MaxDequeueCount":7,"messageEncoding":"none","visibilityTimeout":"00:01:00"}`) {
		t.Errorf("got %s", got)
	}
}

func TestAStatedQueueEncodingIsLeftToTheHost(t *testing.T) {
	for _, encoding := range []string{"base64", "none"} {
		stated := `"messageEncoding":"` + encoding + `"`
		b, err := layOut(t, `{"extensions":{"queues":{`+stated+`}}}`, "linux", manifest.Function{Name: "Work", Trigger: manifest.Queue, Queue: "work"})
		must(t, err)
		got := compact(b.Files["host.json"]) + compact(b.Files["Work/function.json"])
		if !strings.Contains(got, stated) || !strings.Contains(got, `"name":"message"`) {
			t.Errorf("got %s", got)
		}
	}
}

func TestALongTimeoutIsProvidedForOrRefused(t *testing.T) {
	bus := manifest.Function{Name: "Bill", Trigger: trigger.ServiceBus, BatchSize: 1, Source: manifest.Source{Connection: "Bus", Path: "orders"}}
	hub := manifest.Function{Name: "Meter", Trigger: trigger.EventHub, Source: manifest.Source{Connection: "Hubs", Path: "readings"}}
	job := manifest.Function{Name: "Remind", Trigger: manifest.Job, Declaration: "Leased", JobType: "j"}
	for _, c := range []struct {
		function       manifest.Function
		seconds        float64
		hostJSON, want string // in host.json, or in the error
	}{
		{bus, 600, "", `"maxAutoLockRenewalDuration":"00:10:10"`},
		{bus, 25, "", `"serviceBus":{"maxMessageBatchSize":100}`},
		{bus, 600, `{"extensions":{"serviceBus":{"maxAutoLockRenewalDuration":"00:05:00"}}}`, "delivered again meanwhile"},
		{order, 220, "", `"version"`},
		{order, 240, "", "Azure hangs up on a caller after 3m50s"},
		{job, 290, `{"functionTimeout":"00:05:00"}`, `"version"`},
		{job, 300, `{"functionTimeout":"00:05:00"}`, "less than the 5m10s that Remind may take"},
		{hub, 290, `{"functionTimeout":"00:05:00"}`, "less than the 5m20s that Meter may take"},
	} {
		c.function.TimeoutSeconds = c.seconds
		b, err := layOut(t, c.hostJSON, "linux", c.function)
		got := compact(b.Files["host.json"])
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %vs gave %s, want %s", c.function.Name, c.seconds, got, c.want)
		}
	}
}

func TestHostJSONIsChecked(t *testing.T) {
	own, err := os.ReadFile("../../../../host.json")
	must(t, err)
	for text, want := range map[string]string{
		string(own):                        "<nil>",
		`{"functionTimeout":-1}`:           "<nil>",
		`{"functionTimeout":"1.00:00:00"}`: "<nil>",
		`{"functionTimeout":"00:00:10"}`:   "less than the 25s that Sweep may take",
		`{"functionTimeout":"5m"}`:         `such as "00:05:00"`,
		`{"version":"1.0"}`:                `must be "2.0"`,
		`[]`:                               "JSON object",
		`{"functions":["Order"]}`:          "leaves out Sweep",
		`{"extensionBundle":{"version":"[3.*, 4.0.0)"}}`:                       "older",
		`{"extensionBundle":{"version":"[3.*, 5.0.0)"}}`:                       "<nil>",
		`{"extensions":{"queues":{"messageEncoding":"utf8"}}}`:                 `"base64" or "none"`,
		`{"extensions":{"http":{"routePrefix":""}}}`:                           "routePrefix",
		`{"customHandler":{"enableForwardingHttpRequest":"False"}}`:            "<nil>",
		`{"CustomHandler":{"EnableForwardingHttpRequest":"True"}}`:             "remove it",
		`{"customHandler:enableForwardingHttpRequest":true}`:                   "remove it",
		`{"customHandler":{"enableProxyingHttpRequest":false}}`:                "must be true",
		`{"functions":["Any","Sweep"]}`:                                        "leaves out Order, which would then run for anyone whom Any lets in",
		`{"functions":["Order","Sweep"]}`:                                      "<nil>",
		`{"customHandler":{"description":{"defaultExecutablePath":"../app"}}}`: "inside the app's folder",
	} {
		if _, err := layOut(t, text, "linux", order, anyone, sweep); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}

func files(t *testing.T, fsys fs.FS) string {
	var names []string
	must(t, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return strings.Join(names, " ")
}

func TestAFolderLosesOnlyWhatBuildWrote(t *testing.T) {
	dir, binary := t.TempDir(), write(t, t.TempDir(), "app", "program")
	both, err := layOut(t, "", "linux", order, sweep)
	must(t, err)
	one, err := layOut(t, "", "linux", sweep)
	must(t, err)

	must(t, both.WriteFolder(dir, binary))
	write(t, dir, "local.settings.json", "mine")
	must(t, one.WriteFolder(dir, binary))
	const want = ".onceward-build Sweep/function.json handler host.json local.settings.json"
	if got := files(t, os.DirFS(dir)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	mine := write(t, dir, "Order/function.json", "mine")
	err = both.WriteFolder(dir, binary)
	if text, _ := os.ReadFile(mine); err == nil || string(text) != "mine" || !strings.Contains(files(t, os.DirFS(dir)), "handler") {
		t.Errorf("with a file in the way: %v, and it now holds %s", err, text)
	}

	other := t.TempDir()
	write(t, other, "notes.txt", "mine")
	if err := one.WriteFolder(other, binary); err == nil || files(t, os.DirFS(other)) != "notes.txt" {
		t.Errorf("in another's folder: %v, leaving %s", err, files(t, os.DirFS(other)))
	}
}

func TestZipIsReproducibleAndExecutable(t *testing.T) {
	var zips [2][]byte
	for i := range zips {
		dir := t.TempDir()
		b, err := layOut(t, "", "linux", order, sweep)
		must(t, err)
		binary := write(t, dir, "app", "program")
		must(t, os.Chtimes(binary, time.Time{}, time.Unix(int64(i)*1e9, 0)))
		must(t, b.WriteZip(filepath.Join(dir, "out", "app.zip"), binary))
		zips[i], err = os.ReadFile(filepath.Join(dir, "out", "app.zip"))
		must(t, err)
	}
	archive, err := zip.NewReader(bytes.NewReader(zips[0]), int64(len(zips[0])))
	must(t, err)
	info, err := fs.Stat(archive, "handler")
	must(t, err)
	if got := files(t, archive); got != "Order/function.json Sweep/function.json handler host.json" || info.Mode() != 0o755 || !bytes.Equal(zips[0], zips[1]) {
		t.Errorf("holds %s, with mode %v; equal: %v", got, info.Mode(), bytes.Equal(zips[0], zips[1]))
	}
}
