package runtime_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	blobmemory "github.com/onceward/onceward/blobs/memory"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

// queued gives a handler of T a queue's text as the host passes it on. It returns what the handler got, and the log.
func queued[T any](t *testing.T, text string) (got, log string) {
	a := runtime.New()
	runtime.OnQueue(a, "Intake", "intake", harmless, func(_ context.Context, message T) error {
		got = fmt.Sprint(message)
		return nil
	})
	h := startHost(t, a)
	f := h.in.Manifest.Functions[0]
	status, lines := h.invoke(f.Name, string(trigger.Of(f).Write(f, trigger.Message{ID: "m", Time: time.Now(), Body: []byte(text), AsQueued: true})))
	equal(t, "status", status, http.StatusOK)
	return got, strings.Join(lines, "\n") + h.stderr.String()
}

func TestAQueuesTextIsPlainOrBase64AndDoubtIsNeverSilent(t *testing.T) {
	type item struct{ SKU string }
	for _, c := range []struct {
		receive         func(*testing.T, string) (string, string)
		text, want, log string
	}{
		{queued[item], `{"sku":"A"}`, "{A}", ""},
		{queued[item], "eyJza3UiOiJBIn0=", "{A}", ""},
		{queued[item], "eyJza3UiOiJjYWbpIn0=", "", "not UTF-8"},
		{queued[int], "1234", "1234", ""},
		{queued[int], "MTIzNA==", "1234", ""},
		{queued[string], "two words", "two words", ""},
		{queued[string], "e30=", "{}", ""},
		{queued[string], "dGVh", "tea", "taken to be base64"},
		{queued[string], "order123", "", "could be base64"},
		{queued[[]byte], "H4v/", "[31 139 255]", "taken to be base64"},
		{queued[[]byte], "1234", "", "could be base64"},
	} {
		got, log := c.receive(t, c.text)
		if got != c.want || !strings.Contains(log, c.log) || c.log == "" && strings.Contains(log, "base64") {
			t.Errorf("%s gave %q, want %q and %q in the log:\n%s", c.text, got, c.want, c.log, log)
		}
	}
}

func TestASourceThatASettingNamesHasTheSameIdentities(t *testing.T) {
	var sources []string
	for _, source := range []string{"orders", "%ORDERS%"} {
		a := runtime.New()
		runtime.OnServiceBus(a, "Book", source, harmless, func(_ context.Context, e onceward.Event[string]) error {
			sources = append(sources, e.Source)
			return nil
		})
		m, err := manifest.Of(a)
		testenv.Must(t, err)
		a.Configure(runtime.Config{Store: memory.New(), Native: true, Settings: settings.From(map[string]string{"ORDERS": "orders"})})
		handler, err := a.Open()
		testenv.Must(t, err)
		f := m.Functions[0]
		request := trigger.Of(f).Write(f, trigger.Message{ID: "m", Time: time.Now(), Body: []byte("hi")})
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/Book", bytes.NewReader(request)))
		testenv.Must(t, handler.Close(t.Context()))
		equal(t, "the source in the manifest", f.Source.Path, source)
	}
	equal(t, "sources", fmt.Sprint(sources), "[/servicebus/orders /servicebus/orders]")
}

func TestATimerInAZoneSkipsTheTicksOfTheOtherSeason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran []int
		a := runtime.New()
		runtime.OnTimer(a, "Morning", "0 0 9 * * *", harmless, func(context.Context) error {
			ran = append(ran, time.Now().UTC().Hour())
			return nil
		}, runtime.Zone("Europe/Berlin"))
		h := startHost(t, a)
		f := h.in.Manifest.Functions[0]
		ticks, err := trigger.Of(f).Ticks(f)
		testenv.Must(t, err)
		for range 4 { // It is January.
			time.Sleep(time.Until(ticks.Next(time.Now().UTC())))
			status, _ := h.invoke(f.Name, string(trigger.Of(f).Write(f, trigger.Message{Time: time.Now()})))
			equal(t, "status", status, http.StatusOK)
		}
		equal(t, "the hours in UTC", fmt.Sprint(ran), "[8 8]")
	})
}

func TestSlowReplaysHaveASubscriptionOfTheirOwn(t *testing.T) {
	a := runtime.New()
	runtime.OnServiceBus(a, "Quick", "quick", harmless, ignoreMessage)
	_, found := startHost(t, a).in.Manifest.Find(manifest.SlowReplayFunction)
	equal(t, "an app with no slow function has one", found, false)

	runtime.OnServiceBus(a, "Slow", "slow", harmless, ignoreMessage, runtime.Timeout(time.Minute))
	h := startHost(t, a)
	for function, want := range map[string]string{"Quick": manifest.ReplayFunction, "Slow": manifest.SlowReplayFunction} {
		due := h.in.Engine.Sweeper.DueEvent(layout.Wakeup{Function: function, Lane: layout.ReplayLane.Name})
		takers := slices.DeleteFunc(slices.Clone(h.in.Manifest.Functions), func(f manifest.Function) bool { return !f.Filter.Matches(due.Type, due.Subject) })
		if len(takers) != 1 || takers[0].Name != want {
			t.Errorf("a replay of %s goes to %v, want %s", function, takers, want)
		}
	}
}

func TestAMessageTooLargeForMemoryIsSetAsideAndAcknowledged(t *testing.T) {
	a := runtime.New()
	runtime.OnServiceBus(a, "Book", "orders", harmless, func(context.Context, onceward.Event[[]byte]) error {
		t.Error("the handler ran")
		return nil
	}, runtime.Batch(1))
	files := blobmemory.New()
	h := &host{t: t}
	var err error
	h.in, err = inprocess.Start(a, &services.Services{Store: memory.New(), Blobs: files}, &h.stdout, &h.stderr, zapcore.InfoLevel)
	testenv.Must(t, err)
	defer h.in.Close(t.Context())

	f := h.in.Manifest.Functions[0]
	body := bytes.Repeat([]byte{0xfb, 0xff, 0, 1}, 13<<18)
	request := trigger.Of(f).Write(f, trigger.Message{ID: "m", Time: time.Now(), Body: body})
	reply := h.request(t.Context(), http.MethodPost, "/Book"+trigger.RescueSuffix, bytes.NewReader(request))
	equal(t, "status", reply.Code, http.StatusOK)
	page, err := files.List(t.Context(), manifest.ArchiveContainer, blobs.Query{})
	testenv.Must(t, err)
	equal(t, "blobs", len(page.Blobs), 1)
	contains(t, reply.Body.String()+h.stderr.String(), "quarantined", page.Blobs[0].Name, fmt.Sprint(len(body), " bytes"))
	kept, _, err := files.Open(t.Context(), manifest.ArchiveContainer, page.Blobs[0].Name)
	testenv.Must(t, err)
	defer kept.Close()
	got, err := io.ReadAll(kept)
	testenv.Must(t, err)
	equal(t, "the blob is the body", bytes.Equal(got, body), true)
}

func TestTheRescueFunctionPausesAfterARequestThatItRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := runtime.New()
		runtime.OnServiceBus(a, "Book", "orders", harmless, ignoreMessage)
		h := startHost(t, a)
		since := time.Now()
		status, _ := h.invoke("Book"+trigger.RescueSuffix, "{}")
		equal(t, "status", status, http.StatusBadRequest)
		equal(t, "the pause", time.Since(since), trigger.RescuePause)
	})
}
