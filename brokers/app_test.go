package brokers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
)

const (
	orders onceward.Table             = "orders"
	placed onceward.EventType[string] = "shop.order.placed"
)

type order struct{ Name string }

type publisherFunc func([]event.Event)

func (f publisherFunc) Publish(_ context.Context, events []event.Event) error {
	f(events)
	return nil
}

// shopMain is the app under test. The test binary becomes it when it is given a port.
func shopMain() {
	for name, publish := range map[string]publisherFunc{
		"stuck": func([]event.Event) { select {} },
		// The first thing after a commit is its publish, so this dies right after the commit.
		"fatal": func(events []event.Event) {
			fmt.Println("died holding", events[0].ID)
			os.Exit(9)
		},
	} {
		event.Register(name, func(func(string) string) (event.Publisher, error) { return publish, nil })
	}
	app := runtime.New()
	runtime.OnHTTP(app, "Place", "POST /api/orders/{shop}/{name}", idempotency.Receipt("one commit"), place)
	runtime.OnHTTP(app, "Find", "GET /api/orders/{shop}/{name}", idempotency.Converges("only reads"), func(w http.ResponseWriter, r *http.Request) {
		if err := orders.Partition(r.PathValue("shop")).Get(r.Context(), r.PathValue("name"), new(order)); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		}
	})
	app.Main()
}

func place(w http.ResponseWriter, r *http.Request) {
	shop, name := r.PathValue("shop"), r.PathValue("name")
	_, err := onceward.Commit(r.Context(), orders.Partition(shop), "place", func(tx *onceward.Tx) error {
		tx.Put(name, order{name})
		placed.Publish(tx, name, onceward.Subject(shop))
		switch name {
		case "refused":
			return errors.New("out of stock")
		case "rolled-back":
			db, err := tx.SQL()
			if err == nil {
				// The key is checked at COMMIT, after the row and the event have been written.
				_, err = db.ExecContext(r.Context(), `
					CREATE TABLE lines (id PRIMARY KEY, parent REFERENCES lines DEFERRABLE INITIALLY DEFERRED);
					INSERT INTO lines VALUES (1, 2)`)
			}
			return err
		}
		return nil
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}

// shop is one run of the app, on SQLite.
type shop struct {
	t      *testing.T
	url    string
	name   string // its events' subject
	cmd    *exec.Cmd
	output bytes.Buffer
}

func startShop(t *testing.T, name, dataDir, backbone string, more ...map[string]string) *shop {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := l.Addr().(*net.TCPAddr)
	must(t, l.Close())

	s := &shop{t: t, url: "http://" + address.String(), name: name, cmd: exec.CommandContext(t.Context(), os.Args[0])}
	s.cmd.Stdout, s.cmd.Stderr = &s.output, &s.output
	for _, some := range append(more, services.Embedded(dataDir), map[string]string{
		settings.Port: fmt.Sprint(address.Port), settings.Backbone: backbone, settings.TimeScale: "1000",
	}) {
		for name, value := range some {
			s.cmd.Env = append(s.cmd.Env, name+"="+value)
		}
	}
	must(t, s.cmd.Start())
	t.Cleanup(func() {
		if output := s.wait(); t.Failed() || strings.Contains(output, "DATA RACE") {
			t.Errorf("the app wrote:\n%s", output)
		}
	})
	eventually(t, "the app to listen", func() bool { return s.call(http.MethodGet, "/") == http.StatusOK })
	return s
}

// wait returns the app's output once it has ended.
func (s *shop) wait() string {
	_ = s.cmd.Wait() // it always ends badly: killed, or by its own hand
	return s.output.String()
}

// call returns the answer's status, or 0 for none.
func (s *shop) call(method, path string) int {
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(`{"Data":{"timer":{}},"Metadata":{}}`))
	must(s.t, err)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func (s *shop) expect(method, order string, want int) {
	s.t.Helper()
	if got := s.call(method, "/api/orders/"+s.name+"/"+order); got != want {
		s.t.Fatalf("%s %s: status %d, want %d", method, order, got, want)
	}
}

// sweepUntil plays the host's timer.
func (s *shop) sweepUntil(what string, done func() bool) {
	s.t.Helper()
	eventually(s.t, what, func() bool { return s.call(http.MethodPost, "/"+manifest.SweepFunction) == http.StatusOK && done() })
}

// backlog counts the commits in dataDir whose events have not all been sent.
func backlog(t *testing.T, dataDir string) int {
	t.Helper()
	on, err := services.Open(func(name string) string { return services.Embedded(dataDir)[name] })
	must(t, err)
	defer on.Close()
	status, err := engine.New(engine.Config{Store: on.Store}).Sweeper.Status(t.Context(), 0)
	must(t, err)
	return status.Outbox
}

var eventually = testenv.Eventually
