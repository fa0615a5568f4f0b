package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
	"github.com/onceward/onceward/runtime"
)

type order struct {
	ID   string `json:"id"`
	Note string `json:"note"` // says what the order's handlers do
}

type charge struct {
	ID    string `json:"chargeId"`
	Cents int    `json:"cents"`
}

const (
	orders  onceward.Table                = "orders"
	placed  onceward.EventType[order]     = "order.placed"
	paying  onceward.EventType[order]     = "order.paying"
	remind  onceward.JobType[order]       = "order.remind"
	fulfil  onceward.Workflow[order, int] = "order.fulfil"
	pack    onceward.Workflow[order, int] = "order.pack"
	payOut  onceward.Workflow[order, int] = "order.payout"
	shipped onceward.Signal[int]          = "shipped"
	gift    onceward.Signal[string]       = "gift"
	packed  onceward.Progress[int]        = "boxes"
)

// stores gives the settings of each kind of store.
var stores = map[string]func(*testing.T) map[string]string{
	"SQLite": func(t *testing.T) map[string]string {
		return map[string]string{settings.Store: "sqlite:" + filepath.Join(t.TempDir(), "rows.db")}
	},
	"PostgreSQL": func(t *testing.T) map[string]string { return map[string]string{settings.Store: testenv.Postgres(t)} },
	"Tables": func(t *testing.T) map[string]string {
		return map[string]string{settings.Storage: testenv.EmptyAzurite(t)}
	},
}

// shop is an app in this process, and its dashboard.
type shop struct {
	site
	app     *inprocess.Instance
	release chan struct{} // lets the steps that block go on
}

func openShop(t *testing.T, values map[string]string) *shop {
	on, err := services.OpenStorage(settings.From(values))
	must(t, err)
	on.Native = true
	s := &shop{release: make(chan struct{})}
	app := runtime.New()
	receipt := idempotency.Receipt("a test")
	runtime.OnEvent(app, "Place", placed, receipt, place)
	runtime.OnEvent(app, "Pay", paying, receipt, pay)
	runtime.OnJob(app, "Remind", remind, idempotency.Leased("a test"), sendReminder)
	runtime.OnWorkflow(app, "Fulfil", fulfil, s.fulfil)
	runtime.OnWorkflow(app, "Wire", payOut, wireMoney, runtime.MaxAttempts(1))
	runtime.OnWorkflow(app, "Pack", pack, func(ctx context.Context, _ onceward.Job[order]) (int, error) {
		packed.Report(ctx, 3)
		return shipped.Await(ctx, "courier", time.Hour)
	})
	runtime.OnServiceBus(app, "Post", "ledger", receipt, func(context.Context, onceward.Event[order]) error {
		return onceward.Reject(errors.New("no such account"))
	}, runtime.Sessions())
	s.app, err = inprocess.Start(app, on, io.Discard, io.Discard, zapcore.InfoLevel)
	must(t, err)
	t.Cleanup(func() {
		close(s.release)
		must(t, errors.Join(s.app.Close(context.Background()), on.Close()))
	})
	s.site = site{t, dashboard.New(on, "a test", func(context.Context) (manifest.Manifest, error) { return s.app.Manifest, nil })}
	return s
}

func place(ctx context.Context, e onceward.Event[order]) error {
	o := e.Data
	if strings.HasPrefix(o.Note, "reject") {
		return onceward.Reject(errors.New(o.Note))
	}
	_, err := onceward.Commit(ctx, orders.Partition(o.ID), "place", func(tx *onceward.Tx) error {
		tx.Put("order/"+o.ID, o)
		switch {
		case strings.HasPrefix(o.Note, "remind"):
			remind.Schedule(tx, time.Now(), o)
		case o.Note == "pay out":
			payOut.Start(tx, o.ID, o)
		case o.Note != "":
			fulfil.Start(tx, o.ID, o)
			gift.Send(tx, orders.Partition(o.ID), o.ID, "a red ribbon")
		}
		if o.Note == "misfit" {
			onceward.Signal[string](shipped).Send(tx, orders.Partition(o.ID), o.ID, "not a number")
		}
		return nil
	})
	return err
}

func pay(ctx context.Context, e onceward.Event[order]) error {
	made, err := onceward.Once(ctx, "charge", func(context.Context, string) (charge, error) { return charge{}, errors.New("timed out") })
	if err != nil {
		return err
	}
	_, err = onceward.Commit(ctx, orders.Partition(e.Data.ID), "paid", func(tx *onceward.Tx) error {
		tx.Put("charge", made)
		return nil
	})
	return err
}

func sendReminder(ctx context.Context, job onceward.Job[order]) error {
	outcome, finishes := strings.CutPrefix(job.Data.Note, "remind and finish as ")
	if !finishes {
		return onceward.Reject(errors.New("no address"))
	}
	_, err := onceward.Commit(ctx, job.Partition, "finish", func(tx *onceward.Tx) error {
		job.Finish(tx, outcome)
		return nil
	})
	return err
}

func (s shop) fulfil(ctx context.Context, job onceward.Job[order]) (int, error) {
	_, err := onceward.Step(ctx, "reserve", func(context.Context, string) (int, error) { return 7, nil })
	if err != nil {
		return 0, err
	}
	onceward.Undo(ctx, "release", func(context.Context, string) error {
		if job.Data.Note == "sleep" {
			<-s.release
		}
		if job.Data.Note == "jam" {
			return onceward.Reject(errors.New("the shelf is jammed"))
		}
		return nil
	})
	switch job.Data.Note {
	case "decline", "jam":
		_, err = onceward.Commit(ctx, job.Partition, "bill", func(*onceward.Tx) error { return onceward.Reject(errors.New("card declined")) })
	case "block":
		_, err = onceward.Step(ctx, "label", func(context.Context, string) (int, error) {
			<-s.release
			return 0, nil
		})
	case "pack":
		_, err = pack.Call(ctx, "boxing", job.Data)
	case "ship":
		err = errors.Join(onceward.PointOfNoReturn(ctx), onceward.Sleep(ctx, "transit", time.Hour))
	case "lose":
		err = errors.Join(onceward.PointOfNoReturn(ctx), onceward.Reject(errors.New("lost in transit")))
	case "misfit":
		_, err = shipped.Await(ctx, "courier", time.Hour)
	case "charge":
		_, err = onceward.Once(ctx, "deposit", func(context.Context, string) (int, error) { return 0, errors.New("no answer") })
	case "sleep":
		err = onceward.Sleep(ctx, "cool off", time.Hour)
	}
	return 0, err
}

// wireMoney is undone, and then held, since its transfer may have happened.
func wireMoney(ctx context.Context, _ onceward.Job[order]) (int, error) {
	onceward.Undo(ctx, "release", func(context.Context, string) error { return nil })
	return onceward.Step(ctx, "transfer", func(context.Context, string) (int, error) { return 0, errors.New("the bank is silent") })
}

func (s shop) invoke(function, body string) {
	s.app.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/"+function, strings.NewReader(body)))
}

// deliver gives a function an event about an order.
func (s shop) deliver(function string, eventType onceward.EventType[order], id string, o order) {
	s.invoke(function, fmt.Sprintf(`{"Data":{"event":{"specversion":"1.0","id":%s,"source":"/test","type":%q,"data":{"id":%q,"note":%q}}}}`, wire.Quote(id), eventType, o.ID, o.Note))
}

func (s shop) place(id, note string) { s.deliver("Place", placed, "placed-"+id, order{id, note}) }

func (s shop) enqueue(id, key string) {
	fn, _ := s.app.Manifest.Find("Post")
	m := trigger.Message{ID: id, Body: []byte(`{}`), Time: time.Now(), Deliveries: 1}
	m.Headers.Key = key
	s.invoke("Post", string(trigger.Of(fn).Write(fn, m)))
}

// sweepsUntil runs the sweep until a page has some text.
func (s shop) sweepsUntil(path, text string) {
	testenv.Eventually(s.t, path+" to say "+text, func() bool {
		s.invoke(manifest.SweepFunction, `{"Data":{"timer":{}}}`)
		return strings.Contains(textOf(s.get(path)), text)
	})
}

var tags = regexp.MustCompile(`(?s)<head>.*</head>|<time.*?</time>|<[^>]*>`)

// textOf returns what a person reads on a page, without its times.
func textOf(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(page, " "))), " ")
}

// settled returns a page once it has stopped counting.
func (s site) settled(path string) (page string) {
	testenv.Eventually(s.t, path+" to be counted", func() bool {
		page = s.get(path)
		return !strings.Contains(page, counting)
	})
	return page
}

// awaits waits until a page has some text.
func (s site) awaits(path, text string) {
	s.t.Helper()
	shown := ""
	defer func() {
		if !strings.Contains(shown, text) {
			s.t.Logf("it says: %.3000s", shown)
		}
	}()
	testenv.Eventually(s.t, path+" to say "+text, func() bool {
		shown = textOf(s.get(path))
		return strings.Contains(shown, text)
	})
}

// says checks a page's text, and returns the page. It must lack a phrase that starts with "not:".
func (s site) says(path string, phrases ...string) string {
	s.t.Helper()
	page := s.settled(path)
	text := textOf(page)
	for _, phrase := range phrases {
		phrase, unwanted := strings.CutPrefix(phrase, "not:")
		if strings.Contains(text, phrase) == unwanted {
			s.t.Errorf("%.100s: having %.300q should be %t:\n%.3000s", path, phrase, !unwanted, text)
		}
	}
	return page
}

// linkOn returns the address of the first link that has the text.
func (s site) linkOn(page, text string) string {
	s.t.Helper()
	for _, link := range regexp.MustCompile(`(?s)<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>`).FindAllStringSubmatch(page, -1) {
		if textOf(link[2]) == text {
			return html.UnescapeString(link[1])
		}
	}
	s.t.Fatalf("no link says %q:\n%s", text, textOf(page))
	return ""
}
