package dev_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// cardProvider applies each idempotency key once. It never answers the first charge of the card "slow".
type cardProvider struct {
	stalled chan struct{}

	mu      sync.Mutex
	keys    map[string]bool
	applied []string
}

func (p *cardProvider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct{ Card, Charge string }
	_ = json.NewDecoder(r.Body).Decode(&asked) // what it lacks shows in applied
	key := r.Header.Get("Idempotency-Key")
	p.mu.Lock()
	first := !p.keys[key]
	if first {
		p.keys[key] = true
		p.applied = append(p.applied, r.URL.Path+" "+asked.Card+asked.Charge)
	}
	p.mu.Unlock()
	if first && asked.Card == "slow" {
		close(p.stalled)
		<-r.Context().Done()
		return
	}
	fmt.Fprintf(w, `{"id":"ch_%s"}`, asked.Card)
}

func TestFulfilmentThroughAKillACancelAndADeploy(t *testing.T) {
	const main = "cmd/functions/main.go"
	dir := newModule(t)
	for _, name := range []string{"main.go", "http.go", "provider.go"} {
		write(t, dir, filepath.Join("cmd/functions", name), read(t, "../../../../examples/fulfilment", name))
	}
	cards := &cardProvider{stalled: make(chan struct{}), keys: map[string]bool{}}
	provider := httptest.NewServer(cards)
	t.Cleanup(provider.Close)
	t.Setenv("PAYMENTS_API_URL", provider.URL)
	t.Chdir(dir)

	cmd, url, log := devProcess(t, dir, "", "--time-scale", "20")
	call := func(method, path, body string) string {
		return fetch(t, method, url+"/api/"+path, body, "Idempotency-Key", method+path)
	}
	awaitAnswer := func(order, start string) {
		eventually(t, order+" to answer "+start, func() bool { return strings.HasPrefix(call("GET", "orders/"+order, ""), start) })
	}
	awaitWait := func(order, signal string) {
		eventually(t, order+" to wait until it is "+signal, func() bool {
			return strings.Contains(onceward(t, 0, "jobs", "show", "orders/"+order+"/"+order), `for the signal "`+signal)
		})
	}
	contains(t, call("POST", "stock/mug", `{"free":5}`), "202")
	contains(t, call("PUT", "orders/kept", `{"sku":"mug","count":2,"card":"good"}`), "202")
	awaitWait("kept", "packed")
	log.await(t, "job=orders/kept/kept state=waiting")
	contains(t, log.String(), "  workflow shop.fulfil")

	// It is killed while a charge has been made and not answered.
	contains(t, call("PUT", "orders/dropped", `{"sku":"mug","count":3,"card":"slow"}`), "202")
	<-cards.stalled
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()

	source := read(t, main)
	write(t, dir, main, strings.Replace(source, `"charge"`, `"charge card"`, 1))
	contains(t, onceward(t, 1, "doctor"), "of Fulfil would be held", "orders/dropped/dropped", "orders/kept/kept", `"charge"`, "onceward.Renamed")
	write(t, dir, main, strings.Replace(source, `"charge"`, `onceward.Renamed(ctx, "charge", "charge card")`, 1))
	_, url, _ = devProcess(t, dir, "", "--time-scale", "20")

	contains(t, call("DELETE", "orders/dropped", ""), "202")
	awaitAnswer("dropped", "410")

	onceward(t, 0, "send", "warehouse.order.packed", `{"orderId":"kept"}`)
	awaitWait("kept", "shipped")
	contains(t, call("DELETE", "orders/kept", ""), "409")
	onceward(t, 0, "send", "carrier.parcel.collected", `{"orderId":"kept","tracking":"T-1"}`)
	awaitAnswer("kept", `200 {"orderId":"kept","tracking":"T-1"}`)

	contains(t, onceward(t, 0, "rows", "stock", "mug", "--json"), `"free":3`)
	cards.mu.Lock()
	defer cards.mu.Unlock()
	want := []string{"/charges good", "/charges slow", "/refunds ch_slow"}
	if !slices.Equal(cards.applied, want) {
		t.Errorf("the provider applied %q, want %q", cards.applied, want)
	}
}
