package dev_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
)

func TestTwoAppsShareEventsAndKeepTheirOwnWork(t *testing.T) {
	binary, err := compileApp("billing")
	must(t, err)
	data, billed := t.TempDir(), t.TempDir()
	shop := start(t, dev.Options{DataDir: data, TimeScale: 500, Dashboard: dashboard.InDev, Guests: []dev.Guest{
		{Name: "billing", Binary: binary, Settings: map[string]string{"MARKS": billed}},
	}})
	billing := shop.Guests[0]

	// calls counts an app's invocations of the functions, once the topic has nothing more to deliver.
	calls := func(app *dev.Server, functions ...string) int {
		eventually(t, "an idle topic", func() bool { return shop.Grid.Pending() == 0 })
		return len(slices.DeleteFunc(app.Host.Recent(), func(inv devhost.Invocation) bool { return !slices.Contains(functions, inv.Function) }))
	}
	// recovers has an order dead-lettered by the app that leaves the marks, and then replayed there.
	recovers := func(order, marks, subscription, archive string) {
		write(t, marks, "block", "")
		shop.order(t, order)
		shop.log.await(t, "grid: "+subscription+": dead-lettered event")
		must(t, os.Remove(filepath.Join(marks, "block")))
		awaitMarks(t, shop.marks, order)
		awaitMarks(t, billed, order)
		eventually(t, "one file in "+archive, func() bool {
			page, _ := shop.Services.Blobs.List(t.Context(), archive, blobs.Query{})
			return len(page.Blobs) == 1
		})
	}
	builtIn := []string{manifest.ReplayFunction, manifest.DeadLettersFunction}

	shop.order(t, "first")
	awaitMarks(t, billed, "first")

	recovers("second", billed, "billing--Store", "onceward-guest-billing-archive")
	if n := calls(shop.Server, builtIn...); n != 0 {
		t.Errorf("the guest's dead letter and replay made %d calls of the first app", n)
	}
	before := calls(billing, builtIn...)
	if calls(billing, manifest.DeadLettersFunction) == 0 {
		t.Error("the guest was sent no notice of its dead letter")
	}

	recovers("third", shop.marks, "Store", manifest.ArchiveContainer)
	if n := calls(billing, builtIn...) - before; n != 0 {
		t.Errorf("the first app's dead letter and replay made %d calls of the guest", n)
	}
	if n := calls(shop.Server, "Upload") + calls(billing, "Upload"); n != 0 {
		t.Errorf("blob functions were sent %d notices of dead-letter files", n)
	}

	folder := filepath.Join(data, "guests", "billing")
	contains(t, shop.log.String(), "billing/Invoice: wake-up of bills/first/", "--data "+folder)
	// An ended job is found through its partition's expiry wake-up, whose write waits for others to share it.
	eventually(t, "the guest's ended jobs to be listed", func() bool {
		return strings.Count(onceward(t, 0, "jobs", "list", "--state", "done", "--data", folder), "Invoice") == 3
	})

	// Only the guest takes order.stored, and a person may send that by either app's port or dashboard.
	for name, app := range map[string]*dev.Server{"first": shop.Server, "guest": billing} {
		port := running{Server: app}.port()
		contains(t, onceward(t, 1, "send", "order.stord", "{}", "--port", port), `may have meant "order.stored"`)
		onceward(t, 0, "send", "order.stored", `{"name":"sent-`+name+`"}`, "--port", port)
		form := url.Values{"type": {"order.stored"}, "data": {`{"name":"typed-` + name + `"}`}}
		contains(t, fetch(t, http.MethodPost, app.URL+"/send", form.Encode(), "Content-Type", "application/x-www-form-urlencoded"), "Sent order.stored")
		awaitMarks(t, billed, "sent-"+name, "typed-"+name)
	}
	must(t, shop.Close())
	if url := dev.Running(folder); url != "" {
		t.Errorf("the guest still runs at %s", url)
	}
}
