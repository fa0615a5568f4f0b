package devhost_test

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/devhost"
)

func app(t *testing.T, functions ...manifest.Function) devhost.App {
	binary, err := os.Executable()
	must(t, err)
	return devhost.App{Binary: binary, Env: []string{"DEVHOST_TEST_ROLE=handler"}, Manifest: manifest.Manifest{Functions: append(functions,
		manifest.Function{Name: "One", Trigger: manifest.Event},
		manifest.Function{Name: "Many", Trigger: manifest.Event, BatchSize: 10},
		manifest.Function{Name: "Files", Trigger: manifest.HTTP, Method: "GET", Path: "/api/files/{name...}"},
	)}}
}

func start(t *testing.T, app devhost.App, opts devhost.Options) *devhost.Host {
	t.Helper()
	h, err := devhost.Start(t.Context(), app, opts)
	must(t, err)
	t.Cleanup(h.Close)
	return h
}

var must = testenv.Must

var eventually = testenv.Eventually

func call(h http.Handler, method, target, kind, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("aeg-event-type", kind)
	h.ServeHTTP(w, r)
	return w
}

func deliver(t *testing.T, h http.Handler, function, body string, want int) {
	t.Helper()
	if w := call(h, "POST", devhost.WebhookPath+"?functionName="+function, "Notification", body); w.Code != want {
		t.Fatalf("delivering %s: got %d, want %d", body, w.Code, want)
	}
}

// has checks for each part, since the order of an envelope's members means nothing.
func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s\nlacks %s", text, part)
		}
	}
}

func TestEnvelopes(t *testing.T) {
	h := start(t, app(t), devhost.Options{})
	for _, c := range []struct{ function, body, data, metadata string }{
		{"One", `[{"id":"e", "data":{"n":9007199254740993,"f":1.10,"e":1e3,"s":"1.10"}}]`,
			`{"event":{"id":"e","data":{"n":9007199254740993,"f":1.1,"e":1000.0,"s":"1.10"}}}`, `"data":{"n":9007199254740993,"f":1.1,"e":1000.0,"s":"1.10"}`},
		{"One", `{"id":"e","data":"hi"}`, `{"event":{"id":"e","data":"hi"}}`, `"data":"\"hi\""`},
		{"One", `{"id":"e","data":[3]}`, `{"event":{"id":"e","data":[3]}}`, `"data":"[3]"`},
		{"One", `{"id":"e","data":null}`, `{"event":{"id":"e","data":null}}`, `{"sys":{"MethodName":"One"`},
		{"Many", `[{"id":"e","data":{"n":9}},{"id":"f"}]`, `{"event":"[{\"id\":\"e\",\"data\":{\"n\":9}},{\"id\":\"f\"}]"}`, `"data":"[{\"n\":9},null]"`},
	} {
		deliver(t, h, c.function, c.body, 202)
		inv := h.Recent()[0]
		data, metadata, _ := strings.Cut(inv.Lines[0].Text, `,"Metadata":`)
		has(t, metadata, c.metadata)
		if data != `{"Data":`+c.data || inv.Lines[1].Text != "POST /"+c.function+" [chunked] "+inv.ID || inv.EventID != "e" || !inv.Success {
			t.Errorf("for %s the app saw %+v", c.body, inv)
		}
	}
}

func TestWebhookAnswersWithoutTheApp(t *testing.T) {
	h := start(t, app(t), devhost.Options{})
	for _, c := range []struct {
		method, function, kind, body string
		status                       int
		says                         string
	}{
		{"POST", "one", "Notification", "{}", 404, ""},
		{"POST", "Files", "Notification", "{}", 404, ""},
		{"OPTIONS", "One", "", "", 200, ""},
		{"POST", "One", "SubscriptionValidation", `[{"data":{"validationCode":"a\"b"}}]`, 200, `{"validationResponse":"a\"b"}`},
		{"POST", "One", "Unsubscribe", "", 202, ""},
		{"POST", "One", "", "{}", 400, ""},
		{"POST", "One", "Notification", "[{", 500, ""},
		{"POST", "Many", "Notification", "[]", 202, ""},
	} {
		w := call(h, c.method, devhost.WebhookPath+"?functionName="+c.function, c.kind, c.body)
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.says) || (c.method == "OPTIONS") != (w.Header().Get("Webhook-Allowed-Origin") != "") {
			t.Errorf("%+v: got %d %s", c, w.Code, w.Body)
		}
	}
	if n := len(h.Recent()); n != 0 {
		t.Errorf("%d invocations", n)
	}
}

func TestFailureDropsLogsButKeepsTheConsole(t *testing.T) {
	h := start(t, app(t), devhost.Options{})
	deliver(t, h, "One", `{"id":"do-fail"}`, 500)
	eventually(t, "the console line", func() bool { return len(h.Recent()[0].Lines) > 0 })
	if inv := h.Recent()[0]; inv.Success || inv.Status != 400 || len(inv.Lines) != 1 || !inv.Lines[0].Console {
		t.Errorf("got %+v", inv)
	}
	deliver(t, h, "One", `{"id":"do-text"}`, 500)
}

func TestABatchRunsInParallelAndFailsAsOne(t *testing.T) {
	h := start(t, app(t), devhost.Options{})
	deliver(t, h, "One", `[{"id":"do-meet"},{"id":"do-meet"}]`, 202)
	deliver(t, h, "One", `[{"id":"fine"},{"id":"do-fail"}]`, 500)
	if n := len(h.Recent()); n != 4 {
		t.Errorf("%d invocations, want 4", n)
	}
}

func TestAnEmptyReplyHangsUntilTheTimeoutKillsTheApp(t *testing.T) {
	a := app(t)
	a.FunctionTimeout = 200 * time.Millisecond
	h := start(t, a, devhost.Options{})
	pid := h.PID()
	deliver(t, h, "One", `{"id":"do-empty"}`, 500)
	if inv := h.Recent()[0]; inv.Duration < a.FunctionTimeout || h.PID() == pid {
		t.Errorf("got %+v, from process %d and now %d", inv, pid, h.PID())
	}
}

func TestADeadAppIsRestartedAndDeliveriesWait(t *testing.T) {
	h := start(t, app(t), devhost.Options{})
	pid := h.PID()
	if !h.Kill() {
		t.Fatal("nothing to kill")
	}
	deliver(t, h, "One", `{"id":"e"}`, 202)
	if h.PID() == pid {
		t.Error("the same process answered")
	}
	pid = h.PID()
	deliver(t, h, "One", `{"id":"do-exit"}`, 500)
	eventually(t, "the restart", func() bool { return h.PID() != pid })
	deliver(t, h, "One", `{"id":"e"}`, 202)
}

func TestReplaceKeepsTheOldAppUntilTheNewOneListens(t *testing.T) {
	lines := make(chan string, 99)
	h := start(t, app(t), devhost.Options{OnLine: func(l devhost.Line) { lines <- l.Text }})
	pid, broken := h.PID(), app(t)
	broken.Env = []string{"DEVHOST_TEST_ROLE=broken"}
	if err := h.Replace(t.Context(), broken); err == nil || !strings.Contains(err.Error(), "exit status 3") || <-lines != "cannot start" || h.PID() != pid {
		t.Fatalf("got %v", err)
	}
	deliver(t, h, "New", `{}`, 404)
	must(t, h.Replace(t.Context(), app(t, manifest.Function{Name: "New", Trigger: manifest.Job})))
	deliver(t, h, "New", `{}`, 202)
}

func TestHTTPFunctions(t *testing.T) {
	h := start(t, app(t), devhost.Options{})
	w := call(h, "GET", "/api/files/a%2Fb/c?x=1&x=2", "", "")
	inv := h.Recent()[0]
	has(t, w.Body.String(), "GET /api/files/a%252Fb/c?x=1&x=2 [] "+inv.ID)
	if inv.Function != "Files" || inv.Status != 200 || len(inv.Lines) != 0 {
		t.Errorf("got %+v", inv)
	}
	for _, request := range []string{"POST /api/files/a", "HEAD /api/files/a", "GET /api/other", "POST /One"} {
		if method, target, _ := strings.Cut(request, " "); call(h, method, target, "", "{}").Code != 404 {
			t.Errorf("%s reached the app", request)
		}
	}
}

func TestTimers(t *testing.T) {
	h := start(t, app(t,
		manifest.Function{Name: "Tick", Trigger: manifest.Timer, Schedule: "* * * * * *"},
		manifest.Function{Name: "Never", Trigger: manifest.Timer, Schedule: "0 0 30 2 *"},
		manifest.Function{Name: manifest.SweepFunction, Trigger: manifest.Timer, Schedule: "0 0 0 30 2 *"},
	), devhost.Options{TimeScale: 1000})
	ran := func(name string) []devhost.Invocation {
		return slices.DeleteFunc(h.Recent(), func(inv devhost.Invocation) bool { return inv.Function != name || !inv.Success })
	}
	eventually(t, "the timers", func() bool { return len(ran("Tick")) > 0 && len(ran(manifest.SweepFunction)) > 2 })
	has(t, ran("Tick")[0].Lines[0].Text, `"Data":{"timer":{"Schedule":{"AdjustForDST":true},"ScheduleStatus":null,"IsPastDue":false}}`)
	if len(ran("Never")) > 0 {
		t.Error("a timer fired on 30 February")
	}
	if err := h.Replace(t.Context(), app(t, manifest.Function{Name: "Bad", Trigger: manifest.Timer, Schedule: "soon"})); err == nil || !strings.Contains(err.Error(), "Bad") {
		t.Errorf("a bad schedule gave %v", err)
	}
}

func TestAFailedTickIsTriedAgain(t *testing.T) {
	failures := make(chan devhost.Invocation, 99)
	start(t, app(t, manifest.Function{Name: "Failing", Trigger: manifest.Timer, Schedule: "* * * * * *"}),
		devhost.Options{TimeScale: 1e6, OnInvocation: func(inv devhost.Invocation) {
			select {
			case failures <- inv:
			default:
			}
		}})
	// Two ticks never share a second.
	for seen, tries := map[int64]bool{}, 0; len(seen) == tries; tries++ {
		if seen[(<-failures).Start.Unix()] = true; tries == 11 {
			t.Fatal("each tick was tried only once")
		}
	}
}

func TestRecentIsBounded(t *testing.T) {
	h := start(t, app(t), devhost.Options{})
	for range 21 {
		deliver(t, h, "One", "["+strings.Repeat(`{},`, 49)+"{}]", 202)
	}
	deliver(t, h, "One", `{"id":"last","data":"`+strings.Repeat("x", 100_000)+`"}`, 202)
	if recent := h.Recent(); len(recent) != 1000 || recent[0].EventID != "last" || recent[0].DroppedLines != 1 {
		t.Errorf("kept %d; the newest is %s and dropped %d lines", len(recent), recent[0].EventID, recent[0].DroppedLines)
	}
}

func TestQueueTrigger(t *testing.T) {
	connection, name := testenv.Azurite(t), "q"+strings.ToLower(rand.Text())
	service, err := azqueue.NewServiceClientFromConnectionString(connection, nil)
	must(t, err)
	queue, poison := service.NewQueueClient(name), service.NewQueueClient(name+"-poison")
	_, err = queue.Create(t.Context(), nil)
	must(t, err)
	for _, text := range []string{base64.StdEncoding.EncodeToString([]byte(`{"id":"mine"}`)), base64.StdEncoding.EncodeToString([]byte("do-fail")), "not base64!"} {
		_, err = queue.EnqueueMessage(t.Context(), text, nil)
		must(t, err)
	}
	a := app(t, manifest.Function{Name: "Work", Trigger: manifest.Queue, Queue: name})
	a.Queues.MaxDequeueCount = 5
	h := start(t, a, devhost.Options{Queues: connection})
	holds := func(q *azqueue.QueueClient, n int32) bool {
		properties, err := q.GetProperties(t.Context(), nil)
		return err == nil && *properties.ApproximateMessagesCount == n
	}
	eventually(t, "the queue to drain", func() bool { return holds(queue, 0) && holds(poison, 2) })

	recent := h.Recent()
	if len(recent) != 1+5 {
		t.Fatalf("%d invocations, want one success and five failures", len(recent))
	}
	envelope := recent[slices.IndexFunc(recent, func(inv devhost.Invocation) bool { return inv.Success })].Lines[0].Text
	has(t, envelope, `"message":"eyJpZCI6Im1pbmUifQ=="`, `"DequeueCount":"1"`, `"Id":"\"`+recent[slices.IndexFunc(recent, func(inv devhost.Invocation) bool { return inv.Success })].EventID)
	if !regexp.MustCompile(`"InsertionTime":"\d{4}-`).MatchString(envelope) {
		t.Errorf("no time in %s", envelope)
	}

	a.Queues.PlainText = true
	must(t, h.Replace(t.Context(), a))
	_, err = queue.EnqueueMessage(t.Context(), "plain!", nil)
	must(t, err)
	eventually(t, "the plain message", func() bool { return holds(queue, 0) })
	has(t, h.Recent()[0].Lines[0].Text, `"message":"cGxhaW4h"`)

	a.Queues.PlainText = false
	a.Queues.AsQueued = true
	must(t, h.Replace(t.Context(), a))
	_, err = queue.EnqueueMessage(t.Context(), "{}", nil)
	must(t, err)
	eventually(t, "the message that the app is to decode", func() bool { return holds(queue, 0) })
	has(t, h.Recent()[0].Lines[0].Text, `"queued":"e30="`)
}
