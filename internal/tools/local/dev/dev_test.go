package dev_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
)

func TestOnePortServesEverything(t *testing.T) {
	data := t.TempDir()
	r := start(t, dev.Options{DataDir: data, Dashboard: func(s *dev.Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, s.Host.Manifest().Functions[0].Name) })
	}})
	r.order(t, "sent")
	const webhook = devhost.WebhookPath + "?functionName=Store"
	order := func(name string) string {
		return `{"specversion":"1.0","id":"` + name + `","source":"/test","type":"order.placed","data":{"name":"` + name + `"}}`
	}
	for _, c := range []struct {
		method, path, body string
		headers            []string
		want               string
	}{
		{"GET", "/", "", nil, "200 Store"},
		{"GET", "/", "", []string{"Host", "localhost"}, "200 Store"},
		{"GET", "/api/settings/AZURE_FUNCTIONS_ENVIRONMENT", "", nil, "200 one Development"},
		{"GET", "/api/nothing", "", nil, "404"},
		{"POST", webhook, order("hooked"), []string{"aeg-event-type", "Notification"}, "202"},
		{"POST", "/runtime/webhooks/EventGrid?functionName=Store", order("capital"), []string{"aeg-event-type", "Notification"}, "202"},
		{"PUT", "/blobs/uploads/r1/photo.png", "pixels", nil, "201"},
		{"PUT", "/blobs/No_Good/photo.png", "pixels", nil, "400"},
		{"GET", "/", "", []string{"Host", "shop.example"}, "403"},
		{"POST", "/api/events", order("foreign"), []string{"Origin", "https://shop.example"}, "403"},
		{"POST", "/api/events", order("own"), []string{"Origin", r.URL}, "200"},
	} {
		if got := fetch(t, c.method, r.URL+c.path, c.body, c.headers...); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s %s %v: got %s, want %s", c.method, c.path, c.headers, got, c.want)
		}
	}
	awaitMarks(t, r.marks, "sent", "hooked", "capital", "own", "photo.png")
	r.log.await(t, "OK    Store: event sent in ")

	_, err := dev.Start(t.Context(), dev.Options{Binary: "unused", DataDir: data})
	contains(t, fmt.Sprint(err), "another onceward dev is using")
	contains(t, onceward(t, 0, "send", "Order.Placed", `{"name":"found"}`, "--data", data), r.URL)
	awaitMarks(t, r.marks, "found")
	accepted := r.Grid.Stats().Accepted
	contains(t, onceward(t, 1, "send", "order.plaecd", "--data", data), `no function takes the type "order.plaecd"`, `meant "order.placed"`)
	contains(t, onceward(t, 1, "send", "other", "--data", data), "taken: Microsoft.Storage.BlobCreated, order.placed, order.stored\n")
	contains(t, onceward(t, 1, "send", "Microsoft.Storage.BlobCreated", "--data", data), `Upload takes this type only with a subject like "/blobServices/…"`)
	if r.Grid.Stats().Accepted != accepted {
		t.Error("an event that no function takes was sent all the same")
	}
	contains(t, fetch(t, "POST", r.URL+dev.PublishPath, strings.Replace(order("lost"), "order.placed", "other", 1)), "200") // as Azure answers
	r.log.await(t, `no function takes the type "other"`)
	must(t, r.Close())
	contains(t, onceward(t, 1, "send", "other", "--data", data), "no onceward dev")
}

func TestAFailingEventIsDeadLetteredAndThenReplayed(t *testing.T) {
	r := start(t, dev.Options{TimeScale: 200})
	write(t, r.marks, "block", "")
	r.order(t, "late")
	r.log.await(t, "Store: dead-lettered event late: MaxDeliveryAttemptsExceeded")
	must(t, os.Remove(filepath.Join(r.marks, "block")))

	failed := slices.DeleteFunc(r.Host.Recent(), func(inv devhost.Invocation) bool { return inv.Function != "Store" })
	if len(failed) != manifest.MaxDeliveryAttempts {
		t.Fatalf("%d attempts", len(failed))
	}
	if first := failed[len(failed)-1]; first.Success || first.EventID != "late" || !strings.Contains(fmt.Sprint(first.Lines), "blocked") {
		t.Errorf("the first attempt is recorded as %+v", first)
	}
	if strings.Contains(r.log.String(), "\x1b") {
		t.Error("an escape sequence reached the terminal")
	}
	awaitMarks(t, r.marks, "late")
}

func TestSettingsThatPointElsewhereAreWithheld(t *testing.T) {
	const remote = "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=c2VjcmV0;EndpointSuffix=invalid"
	data := t.TempDir()
	write(t, data, "local.settings.json", `{"Values": {
		"azurewebjobsstorage": "`+remote+`", "AzureWebJobsStorage__tableServiceUri": "https://shop.invalid", "Photos": "`+remote+`", "Wanted": "file",
		"ONCEWARD_STORE": "postgres://shop:c2VjcmV0@shop.invalid/db", "ONCEWARD_WEBPUBSUB": "https://shop.invalid",
		"ONCEWARD_TOPIC_ENDPOINT": "https://shop.invalid/api/events", "ONCEWARD_TOPIC_KEY": "c2VjcmV0",
		"Folder": "mine", "Limit": 5,
	}}`)
	t.Setenv("Wanted", remote)
	r := start(t, dev.Options{DataDir: data})
	for name, want := range map[string]string{
		"AzureWebJobsStorage": "", "AzureWebJobsStorage__tableServiceUri": "", "Photos": "", "ONCEWARD_WEBPUBSUB": "",
		"ONCEWARD_STORE": "sqlite:" + filepath.Join(data, "onceward.db"), "ONCEWARD_TOPIC_ENDPOINT": r.URL + "/api/events",
		"ONCEWARD_TOPIC_KEY": dev.TopicKey, "Folder": "mine", "Limit": "5", "Wanted": remote,
	} {
		if got := fetch(t, "GET", r.URL+"/api/settings/"+name, ""); got != strings.TrimSpace("200 one "+want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	contains(t, r.log.String(), "not using AzureWebJobsStorage:", "not using Photos:")
	if strings.Contains(r.log.String(), "c2VjcmV0") {
		t.Error("a secret was logged")
	}
}

func TestIsLocal(t *testing.T) {
	const local = "AccountName=a;AccountKey=k;BlobEndpoint=http://127.0.0.1:1/a;QueueEndpoint=http://localhost:2/a;"
	for value, want := range map[string]bool{
		"UseDevelopmentStorage=true": true,
		"UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://shop.invalid": false,
		local + "TableEndpoint=http://[::1]:3/a":                                    true,
		local + "TableEndpoint=https://shop.invalid":                                false,
		local: false,
		"http://127.0.0.1.shop.invalid/api/events":  false,
		"postgres://localhost/db":                   true,
		"postgres://localhost/db?host=shop.invalid": false,
		"postgres:///db?host=/run/postgresql":       true,
		"sqlite:data/app.db":                        true,
		"@Microsoft.KeyVault(VaultName=v;Secret=s)": false,
		"": false,
	} {
		if dev.IsLocal(value) != want {
			t.Errorf("IsLocal(%q) is not %v", value, want)
		}
	}
}
