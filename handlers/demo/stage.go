package demo

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/internal/webpush/pushtest"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/tools/local/azurite"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/internal/tools/local/localgrid"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
)

const (
	timeScale  = 1000 // Event Grid's retries take minutes
	sweepEvery = 200 * time.Millisecond
	patience   = time.Minute // for any one step
)

// stage is the app and everything around it. Unlike dev it takes nothing from the
// environment, so the demo cannot touch the storage that a user's settings name.
type stage struct {
	url     string // of the host and the topic
	host    *devhost.Host
	grid    *localgrid.Grid
	push    *pushtest.Server
	storage *services.Services
	engine  *engine.Engine // only to read jobs and the outbox
	traps   traps
	client  *http.Transport
	closers harness.Closers

	notificationsDown atomic.Bool            // deliveries to that function fail
	lastLine          atomic.Pointer[string] // of the app's log

	mu      sync.Mutex
	created []event.Event // each chat.MessageCreated that an outside subscriber got
}

func (s *stage) open(ctx context.Context, onAzurite bool) error {
	dir, err := s.closers.TempDir("onceward-demo-")
	if err != nil {
		return err
	}
	s.traps = traps(dir)

	values := services.Embedded(dir)
	if onAzurite {
		server, err := azurite.Start(ctx, azurite.Options{})
		if err != nil {
			return err
		}
		s.closers.AddFunc(func() { _ = server.Stop() }) // an interrupt has already reached it
		values = map[string]string{settings.Storage: server.ConnectionString()}
	}
	s.storage, err = services.OpenStorage(settings.From(values))
	if err != nil {
		return err
	}
	s.closers.Add(s.storage.Close)
	s.engine = engine.New(engine.Config{Store: s.storage.Store})

	s.push = pushtest.Start()
	s.closers.AddFunc(s.push.Close)
	maps.Copy(values, s.push.Settings())

	s.client = &http.Transport{MaxIdleConnsPerHost: 64}
	s.closers.AddFunc(s.client.CloseIdleConnections)
	s.grid, err = localgrid.Open(localgrid.Options{DeadLetters: s.storage.Blobs, TimeScale: timeScale})
	if err != nil {
		return err
	}
	s.closers.Add(s.grid.Close)
	return s.startApp(ctx, dir, values)
}

func (s *stage) startApp(ctx context.Context, dir string, values map[string]string) error {
	s.url = s.closers.Serve(dev.LocalOnly(http.HandlerFunc(s.route)).ServeHTTP)

	maps.Copy(values, map[string]string{
		trapsSetting: dir, settings.TopicEndpoint: s.url + dev.PublishPath, settings.TopicKey: dev.TopicKey,
		settings.TimeScale: strconv.Itoa(timeScale), settings.LogLevel: "warn",
	})
	child, err := devhost.Self(ctx, dir, values)
	if err != nil {
		return err
	}
	s.host, err = devhost.Start(ctx, child, devhost.Options{
		TimeScale: float64(manifest.LocalSweepInterval / sweepEvery),
		OnLine:    func(l devhost.Line) { s.lastLine.Store(&l.Text) },
	})
	if err != nil {
		return s.explain(err)
	}
	s.closers.AddFunc(func() { s.grid.StopDelivering(); s.host.Kill(); s.host.Close() })

	outsider := localgrid.Subscription{Name: "outsider", Filter: manifest.Filter{Types: []string{string(chat.MessageCreated)}}, Receive: s.receive}
	return s.grid.Subscribe(ctx, append(localgrid.Subscriptions(child.Manifest, s.url), outsider)...)
}

func (s *stage) route(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == dev.PublishPath:
		s.grid.ServeHTTP(w, r)
	case s.notificationsDown.Load() && r.URL.Query().Get("functionName") == notificationFunction:
		w.WriteHeader(http.StatusInternalServerError)
	default:
		s.host.ServeHTTP(w, r)
	}
}

func (s *stage) receive(_ context.Context, events []event.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created = append(s.created, events...)
	return nil
}

// announced returns the distinct ids of the events that have arrived about a message.
func (s *stage) announced(text string) (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.created {
		var m chat.Message
		if json.Unmarshal(e.Data, &m) == nil && m.Text == text {
			ids = append(ids, e.ID)
		}
	}
	return chat.Distinct(ids)
}

// call makes a request of the host, and returns the answer's body if it has the wanted status.
func (s *stage) call(ctx context.Context, method, path string, body any, want int) ([]byte, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := harness.Fetch(ctx, s.client, method, s.url+path, encoded, "Content-Type", "application/json", "Aeg-Event-Type", "Notification")
	if err == nil && reply.Status != want {
		err = fmt.Errorf("%s %s was answered %d, not %d: %s", method, path, reply.Status, want, reply.Body)
	}
	return reply.Body, err
}

// await polls until what it is told of has happened.
func await(ctx context.Context, what string, happened func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("waited %s in vain for %s", patience, what))
	defer cancel()
	return harness.Until(ctx, 20*time.Millisecond, happened)
}

// settle waits until no event is on its way, so that a late double would be counted.
func (s *stage) settle(ctx context.Context) error {
	return await(ctx, "the last events to be delivered", func() (bool, error) {
		for _, err := range inspect.Outbox(ctx, s.engine, 1) {
			return false, err
		}
		return s.grid.Pending() == 0, nil
	})
}

// explain adds the app's last word to an error.
func (s *stage) explain(err error) error {
	line := s.lastLine.Load()
	if err != nil && line != nil {
		return fmt.Errorf("%w\nthe app last logged: %s", err, *line)
	}
	return err
}
