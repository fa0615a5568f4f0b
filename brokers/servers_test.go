package brokers_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/brokers/brokertest"
	_ "github.com/onceward/onceward/brokers/kafka"
	_ "github.com/onceward/onceward/brokers/nats"
	_ "github.com/onceward/onceward/brokers/rabbitmq"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/testkit/testenv"
)

// The tests share one server of each kind, since RabbitMQ takes seconds to start.
// So no top-level test that uses one is parallel, and each leaves it running.
var servers sync.Map

func TestMain(m *testing.M) {
	if os.Getenv(settings.Port) != "" {
		shopMain()
		return
	}
	code := m.Run()
	for _, s := range servers.Range {
		if err := s.(*brokertest.Server).Close(); err != nil {
			fmt.Println(err)
			code = 1
		}
	}
	os.Exit(code)
}

func server(t *testing.T, name string) *brokertest.Server {
	t.Helper()
	if s, ok := servers.Load(name); ok {
		return s.(*brokertest.Server)
	}
	s, err := brokertest.Start(t.Context(), name)
	if errors.Is(err, brokertest.ErrMissing) {
		testenv.Missing(t, name+": run `apt-get install "+name+"-server`")
	}
	must(t, err)
	servers.Store(name, s)
	return s
}

func eachBroker(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range brokertest.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

// open returns the named backbone's publisher. Later settings beat earlier ones.
func open(t *testing.T, name string, settings ...map[string]string) event.Publisher {
	t.Helper()
	all := map[string]string{}
	for _, some := range settings {
		maps.Copy(all, some)
	}
	p, err := services.Registered(name)(func(name string) string { return all[name] })
	must(t, err)
	t.Cleanup(func() { must(t, p.(io.Closer).Close()) })
	return p
}

// newEvents returns n events with a source of their own.
func newEvents(n int) []event.Event {
	events, source := make([]event.Event, n), "/"+rand.Text()
	for i := range events {
		events[i] = event.Event{ID: fmt.Sprint("e", i), Source: source, Type: "shop.order.placed", Data: fmt.Appendf(nil, `{"n":%d}`, i)}
	}
	return events
}

// held returns the events on the server that keep selects.
func held(t *testing.T, s *brokertest.Server, keep func(event.Event) bool) []event.Event {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	events, err := s.Events(ctx)
	must(t, err)
	return slices.DeleteFunc(events, func(e event.Event) bool { return !keep(e) })
}

func from(source string) func(event.Event) bool {
	return func(e event.Event) bool { return e.Source == source }
}

var must = testenv.Must
