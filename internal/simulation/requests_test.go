package simulation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// requests issues numbered invoices over HTTP, to impatient callers who all use the same keys.
// It covers idempotency keys, stored answers, and a Once in a request.
type requests struct {
	w       *world
	sent    []invoice
	answers sync.Map // the first final answer for each invoice
}

type invoice struct {
	ID, Caller, Key string
	Pays            bool
	Quiet           bool // Its commit publishes nothing.
	GivesUp         bool // Its caller tries only once.
	Replies         []reply
}

const (
	invoices onceward.Table = "invoices"
	// lastInvoice is the number after which invoices are refused.
	lastInvoice = 5

	invoiceIssued onceward.EventType[string] = "invoice.issued"
)

var (
	book        = invoices.Partition("book")
	errBookFull = errors.New("the book is full")
)

func newRequests(w *world) feature { return &requests{w: w} }

func (f *requests) register(app *runtime.App, p *process) {
	caller := runtime.Caller(func(r *http.Request) string { return r.Header.Get("X-Caller") })
	runtime.OnHTTP(app, "Issue", "POST /api/invoices", receipt, func(reply http.ResponseWriter, r *http.Request) {
		var in invoice
		err := json.UnmarshalRead(r.Body, &in)
		serial := 0
		if err == nil {
			serial, err = f.issue(r.Context(), p, in)
		}
		switch {
		case errors.Is(err, errBookFull):
			http.Error(reply, in.ID+" is refused", http.StatusConflict)
		case err != nil:
			http.Error(reply, err.Error(), http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(reply, in.ID, "is number", serial)
		}
	}, caller)
	runtime.OnEvent(app, "Post", invoiceIssued, receipt, onData(func(ctx context.Context, id string) error {
		return count(ctx, invoices.Partition("post"), "post", id)
	}))
}

func (f *requests) issue(ctx context.Context, p *process, in invoice) (int, error) {
	serial, _, err := onceward.CommitResult(ctx, book, "issue", func(tx *onceward.Tx) (int, error) {
		last, err := read(tx, "last")
		if err != nil {
			return 0, err
		}
		if last == lastInvoice {
			return 0, errBookFull
		}
		tx.Put("last", number{last + 1})
		if !in.Quiet {
			invoiceIssued.Publish(tx, in.ID)
		}
		return last + 1, add(tx, in.ID, last+1)
	})
	if err != nil || !in.Pays {
		return serial, err
	}
	_, err = onceward.Once(ctx, "pay", func(ctx context.Context, key string) (string, error) {
		return p.call(ctx, in.ID, key, in.Replies)
	})
	return serial, err
}

func (f *requests) plan(d dice) {
	for i, a := range arrivals(d, "invoice", 8) {
		in := invoice{ID: a.id, Caller: holders[i%len(holders)], Key: fmt.Sprint("key-", i/len(holders)), Pays: d.chance(0.3), Quiet: d.chance(0.5), GivesUp: d.chance(0.2), Replies: planReplies(d)}
		f.send(a.at, in)
		for d.chance(0.5) {
			f.w.after(a.at+d.upTo(20*time.Millisecond, 3*time.Second, time.Minute), func() { f.ask(in) })
		}
	}
}

func (f *requests) send(at time.Duration, in invoice) {
	f.sent = append(f.sent, in)
	f.w.after(at, func() { f.ask(in) })
}

// ask repeats a request until it gets a final answer.
func (f *requests) ask(in invoice) {
	w := f.w
	for wait := time.Second; !w.isOver(); wait = min(2*wait, time.Minute) {
		r := newRequest(http.MethodPost, "/api/invoices", encode(in))
		r.Header.Set("X-Caller", in.Caller)
		r.Header.Set("Idempotency-Key", in.Key)
		d := w.luck.roll(in.ID)
		reply := w.serve(d, func(*process) *http.Request { return r }, pick(d, 2*time.Second, 30*time.Second))
		if reply != nil && reply.Code < http.StatusInternalServerError {
			f.hear(in, reply)
			return
		}
		w.story.tell("", "the caller of %s gets no final answer", in.ID)
		if in.GivesUp {
			return
		}
		time.Sleep(wait)
	}
}

func (f *requests) hear(in invoice, reply *httptest.ResponseRecorder) {
	answer := fmt.Sprint(reply.Code, " ", reply.Body)
	f.w.story.tell("", "the caller of %s is answered %q", in.ID, answer)
	first, _ := f.answers.LoadOrStore(in.ID, answer)
	if first != answer {
		f.w.fail(in.ID, "it was answered %q, and then %q", first, answer)
	}
}

func (f *requests) check() {
	w := f.w
	issued := 0
	for _, in := range f.sent {
		serial := w.stored(book, in.ID)
		want := fmt.Sprintln(http.StatusOK, in.ID, "is number", serial)
		if serial == 0 {
			want = fmt.Sprintln(http.StatusConflict, in.ID, "is refused")
		}
		answer, answered := f.answers.Load(in.ID)
		if answered && answer != want {
			w.fail(in.ID, "it was answered %q, but the book says %q", answer, want)
		}
		issued += oneIf(serial > 0)
		w.expect(in.ID, "events", w.stored(invoices.Partition("post"), in.ID), oneIf(serial > 0 && !in.Quiet))
		if answered || w.provider.byID.of(in.ID) > 0 {
			w.expect(in.ID, "payments", w.provider.byID.of(in.ID), oneIf(serial > 0 && in.Pays))
		}
	}
	w.expect("invoices/book", "the last number", w.stored(book, "last"), issued)
}
