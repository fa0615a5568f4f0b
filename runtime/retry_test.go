package runtime_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

const principal = "X-MS-CLIENT-PRINCIPAL-ID"

// desk is an app that hands out numbers, on a store whose requests each take a millisecond.
type desk struct {
	store.Store
	t    *testing.T
	app  *runtime.App
	down atomic.Bool

	// before may answer in place of the commit, and after may add to its answer.
	before func(http.ResponseWriter, *http.Request) (answered bool)
	after  func(http.ResponseWriter, *http.Request)
}

func atDesk(t *testing.T, name string, test func(*testing.T, *desk), options ...runtime.Option) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			d := &desk{Store: memory.New(), t: t, app: runtime.New()}
			runtime.OnHTTP(d.app, "Take", "POST /api/numbers", oneCommit, d.take, options...)
			test(t, d)
		})
	})
}

// take answers from a variable that its closure set, so running it twice gives two answers.
func (d *desk) take(w http.ResponseWriter, r *http.Request) {
	if d.before != nil && d.before(w, r) {
		return
	}
	var last parcel
	_, err := onceward.Commit(r.Context(), parcels.Partition("desk"), "take", func(tx *onceward.Tx) error {
		if err := tx.Get("last", &last); err != nil && !errors.Is(err, onceward.ErrNotFound) {
			return err
		}
		last.Count++
		tx.Put("last", last)
		return nil
	})
	if err != nil {
		onceward.Logger(r.Context()).Error("no number")
		http.Error(w, "try again", http.StatusServiceUnavailable)
		return
	}
	if d.after != nil {
		d.after(w, r)
	}
	fmt.Fprint(w, "number ", last.Count)
}

func (d *desk) reach() error {
	if time.Sleep(time.Millisecond); d.down.Load() {
		return errors.New("the store is down")
	}
	return nil
}

func (d *desk) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	if err := d.reach(); err != nil {
		return store.Row{}, err
	}
	return d.Store.Get(ctx, p, key)
}

func (d *desk) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	if err := d.reach(); err != nil {
		return nil, err
	}
	return d.Store.Apply(ctx, p, ops)
}

func (d *desk) start() *host { return startHostOn(d.t, d.app, d, false) }

func (d *desk) taken() int64 {
	row, _ := d.Store.Get(d.t.Context(), store.Partition{Table: "parcels", Key: "desk"}, "last")
	return row.Columns["count"].Int()
}

// requestRows returns the rows that hold keys and answers.
func (d *desk) requestRows() []store.Row { return d.rowsIn(layout.Lane{Name: "request", Shards: 16}) }

func (d *desk) rowsIn(lane layout.Lane) (rows []store.Row) {
	time.Sleep(time.Second) // for the last answer to be written
	for _, p := range layout.Table(settings.DefaultTable).Shards(lane) {
		for row := range d.Range(d.t.Context(), p, store.Range{}) {
			rows = append(rows, row)
		}
	}
	return rows
}

func (d *desk) wantNotStored(secret string) {
	rows := append(d.requestRows(), d.rowsIn(layout.OwnTasks)...)
	equal(d.t, "has rows", len(rows) > 0, true)
	for _, row := range rows {
		for name, value := range row.Columns {
			equal(d.t, secret+" is in "+name, strings.Contains(row.Key+value.Text(), secret), false)
		}
	}
}

// try posts with the key "k", unless the headers give another.
func (h *host) try(body string, headers ...string) *httptest.ResponseRecorder {
	return h.request(context.Background(), http.MethodPost, "/api/numbers", strings.NewReader(body), append([]string{"Idempotency-Key", "k"}, headers...)...)
}

// ask returns the body of a 200, and the status of any other answer.
func (h *host) ask(body string, headers ...string) string {
	reply := h.try(body, headers...)
	if reply.Code != http.StatusOK {
		return fmt.Sprint(reply.Code)
	}
	return reply.Body.String()
}

func TestARetryGetsTheFirstAnswer(t *testing.T) {
	for _, size := range []int{0, 100_000, 5 << 20} {
		atDesk(t, fmt.Sprint(size, " bytes, from another instance"), func(t *testing.T, d *desk) {
			d.after = func(w http.ResponseWriter, _ *http.Request) {
				w.Header()["Link"] = []string{rand.Text(), "caf\xe9 a&b"}
				w.WriteHeader(http.StatusCreated)
				_, _ = io.CopyN(w, rand.Reader, int64(size))
			}
			other := d.start()
			first, retry := d.start().try(""), other.try("")
			equal(t, "status", retry.Code, http.StatusCreated)
			equal(t, "headers", fmt.Sprint(retry.Header()), fmt.Sprint(first.Header()))
			equal(t, "same body", retry.Body.String() == first.Body.String(), true)
			equal(t, "errors", other.stderr.String(), "")
			contains(t, other.stdout.String(), "duplicate")
		})
	}
	atDesk(t, "many tries at once", func(t *testing.T, d *desk) {
		var tries sync.WaitGroup
		for range 8 {
			h := d.start()
			tries.Go(func() { equal(t, "answer", h.ask(""), "number 1") })
		}
		tries.Wait()
		equal(t, "taken", d.taken(), 1)
	})
	atDesk(t, "while the first is slow", func(t *testing.T, d *desk) {
		d.after = func(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Second) }
		slow, h := d.start(), d.start()
		go slow.ask("")
		time.Sleep(time.Second)
		equal(t, "Retry-After", h.try("").Header().Get("Retry-After"), "1")
		equal(t, "later", h.ask(""), "number 1")
	})
	atDesk(t, "after the first lost its store for a moment", func(t *testing.T, d *desk) {
		d.after = func(http.ResponseWriter, *http.Request) {
			d.down.Store(true)
			time.AfterFunc(300*time.Millisecond, func() { d.down.Store(false) })
		}
		d.start().ask("")
		time.Sleep(time.Second)
		equal(t, "retry", d.start().ask(""), "number 1")
	})
	atDesk(t, "a refusal", func(t *testing.T, d *desk) {
		d.before = func(w http.ResponseWriter, r *http.Request) bool {
			_, err := onceward.Commit(r.Context(), parcels.Partition("desk"), "check", func(*onceward.Tx) error { return errors.New("closed") })
			http.Error(w, err.Error(), http.StatusConflict)
			return true
		}
		h := d.start()
		h.ask("")
		d.before = nil
		equal(t, "retry", h.ask(""), "409")
		equal(t, "taken", d.taken(), 0)
	})
	atDesk(t, "with its cookie", func(t *testing.T, d *desk) {
		n := 0
		d.after = func(w http.ResponseWriter, _ *http.Request) {
			n++
			w.Header().Set("Set-Cookie", fmt.Sprint("s=hush", n))
		}
		h := d.start()
		h.ask("")
		retry := h.try("")
		equal(t, "retry", retry.Body.String()+" "+strings.Join(retry.Header()["Set-Cookie"], "|"), "number 1 s=hush1")
		d.wantNotStored("hush")
		d.wantNotStored("number")
	})
	atDesk(t, "at the cost of one round trip", func(t *testing.T, d *desk) {
		h := d.start()
		took := func(key string) time.Duration {
			time.Sleep(time.Minute)
			start := time.Now()
			h.ask("", "Idempotency-Key", key, "Authorization", "Bearer a")
			return time.Since(start)
		}
		took("") // a process's first commit also reads the roster
		equal(t, "extra", took("k")-took(""), time.Millisecond)
	})
	atDesk(t, "until it expires", func(t *testing.T, d *desk) {
		d.after = func(w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, 3<<20)) }
		h := d.start()
		h.ask("")
		for day := 1; day <= 40; day++ {
			time.Sleep(24 * time.Hour)
			h.invoke(manifest.SweepFunction, `{"Data":{"timer":{}}}`)
			if day == 35 {
				equal(t, "kept", strings.HasSuffix(h.ask(""), "number 1"), true)
			}
		}
		equal(t, "rows left", len(d.requestRows()), 0)
	})
}

func TestAnAnswerThatIsNotFinalIsNotKept(t *testing.T) {
	for _, status := range []int{400, 401, 403, 408, 409, 425, 429, 500, 503} {
		atDesk(t, fmt.Sprint(status), func(t *testing.T, d *desk) {
			d.before = func(w http.ResponseWriter, _ *http.Request) bool {
				if status == http.StatusConflict {
					w.Header().Set("Retry-After", "1")
				}
				w.WriteHeader(status)
				return true
			}
			h := d.start()
			equal(t, "first", h.ask("", "Authorization", "Bearer expired"), fmt.Sprint(status))
			equal(t, "logged as a failure", h.stderr.String() != "", status >= 500)
			d.before = nil
			equal(t, "retry", h.ask("", "Authorization", "Bearer fresh"), "number 1")
		})
	}
	atDesk(t, "a closure's refusal that is answered 429", func(t *testing.T, d *desk) {
		busy := errors.New("busy")
		d.before = func(w http.ResponseWriter, r *http.Request) bool {
			_, err := onceward.Commit(r.Context(), parcels.Partition("desk"), "check", func(*onceward.Tx) error { return busy })
			if err != nil {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return err != nil
		}
		h := d.start()
		equal(t, "first", h.ask(""), "429")
		busy = nil
		equal(t, "retry", h.ask(""), "number 1")
	})
	atDesk(t, "a success in which a step failed", func(t *testing.T, d *desk) {
		outage := true
		d.after = func(w http.ResponseWriter, r *http.Request) {
			d.down.Store(outage)
			_, err := onceward.Commit(r.Context(), parcels.Partition("copy"), "copy", func(tx *onceward.Tx) error { tx.Put("a", parcel{}); return nil })
			d.down.Store(false)
			fmt.Fprint(w, "copied: ", err == nil, ", ")
		}
		h := d.start()
		contains(t, h.ask(""), "copied: false")
		outage = false
		contains(t, h.ask(""), "copied: true")
	})
	atDesk(t, "one that was lost with its process", func(t *testing.T, d *desk) {
		d.after = func(http.ResponseWriter, *http.Request) { d.down.Store(true) }
		dying := d.start()
		dying.ask("", "Authorization", "Bearer a")
		dying.in.Close(t.Context())
		d.after = nil
		d.down.Store(false)
		h := d.start()
		equal(t, "another caller", h.ask("", "Authorization", "Bearer b"), "422")
		equal(t, "retry", h.try("", "Authorization", "Bearer a").Code, http.StatusOK)
		equal(t, "taken", d.taken(), 1)
	})
}

func TestAKeyBelongsToItsCaller(t *testing.T) {
	for _, header := range []string{"Authorization", "Cookie", "X-Api-Key", "X-Functions-Key", "X-Tenant-Id", "X-Shop", "Origin", "X-Forwarded-Host", principal} {
		atDesk(t, "who is known only by "+header, func(t *testing.T, d *desk) {
			h := d.start()
			equal(t, "first", h.ask("", header, "hush1", "X-Request-Id", "1", "User-Agent", "a"), "number 1")
			equal(t, "retry", h.ask("", header, "hush1", "X-Request-Id", "2", "User-Agent", "b"), "number 1")
			contains(t, h.try("", header, "hush2").Body.String(), "422", "runtime.Caller")
			equal(t, "nobody", h.ask(""), "422")
			equal(t, "taken", d.taken(), 1)
			d.wantNotStored("hush")
		})
	}
	atDesk(t, "whom the platform signed in", func(t *testing.T, d *desk) {
		h := startHostOn(t, d.app, d, true)
		equal(t, "ann", h.ask("", principal, "ann", "Authorization", "Bearer 1"), "number 1")
		equal(t, "bob", h.ask("", principal, "bob", "Authorization", "Bearer 2"), "number 2")
		equal(t, "ann again", h.ask("", principal, "ann", "Authorization", "Bearer 3"), "number 1")
		equal(t, "bob again", h.ask("", principal, "bob", "Authorization", "Bearer 4"), "number 2")
		equal(t, "ann for a tenant", h.ask("", principal, "ann", "X-Tenant", "t"), "422")
		equal(t, "nobody", h.ask(""), "422")
	})
	atDesk(t, "whom the handler now refuses", func(t *testing.T, d *desk) {
		h := d.start()
		h.ask("")
		d.before = func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusUnauthorized); return true }
		equal(t, "revoked", h.ask(""), "401")
		d.before = func(_ http.ResponseWriter, r *http.Request) bool {
			_, err := onceward.Once(r.Context(), "new", func(context.Context, string) (int, error) { t.Error("a retry took a new step"); return 0, nil })
			panic(err)
		}
		equal(t, "let in again", h.ask(""), "number 1")
	})

	type userKey struct{}
	signIn := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			user, state, _ := strings.Cut(r.Header.Get("Authorization"), ".")
			if state == "revoked" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
		})
	}
	named := runtime.Caller(func(r *http.Request) string { return r.Context().Value(userKey{}).(string) })
	atDesk(t, "whom the function names", func(t *testing.T, d *desk) {
		d.app.Use(signIn)
		var tries sync.WaitGroup
		var answers sync.Map
		for i := range 9 {
			h, user := d.start(), fmt.Sprint("user", i%3)
			tries.Go(func() {
				answer := h.ask("", "Authorization", fmt.Sprint(user, ".", i))
				first, _ := answers.LoadOrStore(answer, user)
				equal(t, answer+" went to", first.(string), user)
			})
		}
		tries.Wait()
		equal(t, "taken", d.taken(), 3)
		equal(t, "revoked", d.start().ask("", "Authorization", "user0.revoked"), "401")
	}, named)
	atDesk(t, "who was not named at first", func(t *testing.T, d *desk) {
		d.app.Use(signIn)
		h := d.start()
		equal(t, "first", h.ask(""), "number 1")
		equal(t, "named", h.ask("", "Authorization", "ann.1"), "422")
	}, named)
}

func TestUnderConvergesEveryTryRunsButTheKeyIsOwned(t *testing.T) {
	atDesk(t, "one key", func(t *testing.T, d *desk) {
		d.app = runtime.New()
		runtime.OnHTTP(d.app, "Take", "POST /api/numbers", harmless, d.take)
		h := d.start()
		equal(t, "first", h.ask("a", "Authorization", "ann"), "number 1")
		equal(t, "another body", h.ask("b", "Authorization", "ann"), "number 2")
		equal(t, "another caller", h.ask("a", "Authorization", "bob"), "422")
	})
}

func TestAWebhookHasItsKeyInItsBody(t *testing.T) {
	atDesk(t, "form", func(t *testing.T, d *desk) {
		d.before = func(_ http.ResponseWriter, r *http.Request) bool {
			equal(t, "body", r.FormValue("x"), "1")
			return false
		}
		h := d.start()
		send := func(body string) string {
			return h.ask(body, "Content-Type", "application/x-www-form-urlencoded", "Idempotency-Key", "", "X-Auth-Signature", rand.Text())
		}
		equal(t, "answers", send("id=a&x=1")+", "+send("id=b&x=1")+", "+send("x=1&id=a"), "number 1, number 2, number 1")
	}, runtime.IdempotencyKey(func(r *http.Request) string { return r.FormValue("id") }))
}

func TestAWebhookThatCameTooEarlyIsAppliedByItsRetry(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity} {
		atDesk(t, fmt.Sprint(status), func(t *testing.T, d *desk) {
			missing := errors.New("no such invoice")
			d.before = func(w http.ResponseWriter, r *http.Request) bool {
				_, err := onceward.Commit(r.Context(), parcels.Partition("desk"), "find", func(*onceward.Tx) error { return missing })
				if err != nil {
					w.WriteHeader(status)
				}
				return err != nil
			}
			h := d.start()
			send := func() string {
				return h.ask("", "Webhook-Id", "a", "Webhook-Signature", rand.Text(), "X-Retry-Num", rand.Text(), "Traceparent", rand.Text())
			}
			equal(t, "first", send(), fmt.Sprint(status))
			missing = nil
			equal(t, "retries", send()+", "+send(), "number 1, number 1")
		}, runtime.IdempotencyKey(func(r *http.Request) string { return r.Header.Get("Webhook-Id") }))
	}
}

func TestAKeyIsNeverStored(t *testing.T) {
	atDesk(t, "beside a Once", func(t *testing.T, d *desk) {
		d.after = func(_ http.ResponseWriter, r *http.Request) {
			_, err := onceward.Once(r.Context(), "charge", func(context.Context, string) (int, error) { return 1, nil })
			equal(t, "error", err, nil)
		}
		equal(t, "answer", d.start().ask("", "Idempotency-Key", "hush"), "number 1")
		d.wantNotStored("hush")
	})
}

func TestAnAnswerThatWasKeptInTheClearIsStillGiven(t *testing.T) {
	for head, cookie := range map[string]string{"": "", "Set-Cookie=": "s=new"} {
		atDesk(t, "headers "+head, func(t *testing.T, d *desk) {
			h := d.start()
			h.ask("")
			row := d.requestRows()[0]
			delete(row.Columns, "sealed")
			delete(row.Columns, "headers")
			body, _ := layout.SplitBody(row.Key, []byte("200\n"+head+"\nthe old answer"))
			home := layout.Table(settings.DefaultTable).ShardFor(layout.Requests, strings.TrimPrefix(row.Key, layout.RequestPrefix))
			_, err := d.Apply(t.Context(), home, []store.Op{{Action: store.Upsert, Key: row.Key, Columns: body.In(row.Columns)}})
			equal(t, "error", err, nil)
			d.after = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "s=new") }
			retry := h.try("", "X-Shop", "a")
			equal(t, "retry", retry.Body.String()+retry.Header().Get("Set-Cookie"), "the old answer"+cookie)
		})
	}
}

func TestAFormIsKnownByItsFields(t *testing.T) {
	send := func(h *host, boundary string, fields ...string) string {
		var body strings.Builder
		for _, field := range fields {
			name, value, _ := strings.Cut(field, "=")
			fmt.Fprintf(&body, "--%s\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", boundary, name, value)
		}
		return h.ask(body.String()+"--"+boundary+"--\r\n", "Content-Type", "multipart/form-data; boundary="+boundary)
	}
	atDesk(t, "multipart", func(t *testing.T, d *desk) {
		d.after = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
		h := d.start()
		equal(t, "first", send(h, "one", "a=1", "b=2", "b=3"), "502")
		d.after = nil
		contains(t, send(h, "two", "b=2", "b=3", "a=1"), "number")
		equal(t, "a list in another order", send(h, "one", "a=1", "b=3", "b=2"), "422")
		equal(t, "another value", send(h, "one", "a=2", "b=2", "b=3"), "422")
		equal(t, "taken", d.taken(), 1)
	})
}

func TestMiddlewareWrapsInOrder(t *testing.T) {
	built := 0
	mark := func(name string) func(http.Handler) http.Handler {
		return func(next http.Handler) http.Handler {
			built++
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Add("Vary", name)
				if err := parcels.Partition("keys").Get(r.Context(), "a", new(parcel)); !errors.Is(err, onceward.ErrNotFound) || r.Header.Get("Fail") != "" {
					panic(cmp.Or(r.Header.Get("Fail"), fmt.Sprint(err)))
				}
				next.ServeHTTP(w, r)
			})
		}
	}
	atDesk(t, "app, function, handler", func(t *testing.T, d *desk) {
		d.app.Use(mark("a"), mark("b"))
		d.after = func(w http.ResponseWriter, _ *http.Request) { w.Header().Add("Vary", "d") }
		h := d.start()
		for range 2 {
			equal(t, "order", strings.Join(h.try("").Header()["Vary"], ""), "abcd")
		}
		equal(t, "built", built, 3)
		equal(t, "a panic", h.ask("", "Fail", "secret"), "500")
		contains(t, h.stderr.String(), "panic: secret")
	}, runtime.Middleware(mark("c")))
}

// The constants are what the release that kept no answers stored and returned for this request.
func TestARequestThatLeftOnlyReceiptsIsStillADuplicate(t *testing.T) {
	const (
		receipt, fingerprint = "49dad7373ad3450097c4674751b9c355", "e83bdcdb2b17f9b8122eabcfe3b3d9f5"
		idAndProviderKey     = "82ccccdfb70cd4e13e07229dc07168f0 79acb57a63be4c7a583d33a200287f3d"
	)
	for _, name := range []string{"", "ann"} {
		atDesk(t, "caller="+name, func(t *testing.T, d *desk) {
			_, err := d.Apply(t.Context(), store.Partition{Table: "parcels", Key: "desk"}, []store.Op{{
				Action: store.Insert, Key: "!ow:r:" + receipt,
				Columns: layout.Encode(&layout.Receipt{Run: "old", At: time.Now(), Function: "Take", Fingerprint: fingerprint}),
			}})
			equal(t, "error", err, nil)
			d.after = func(w http.ResponseWriter, r *http.Request) {
				key, _ := onceward.Once(r.Context(), "charge", func(_ context.Context, key string) (string, error) { return key, nil })
				fmt.Fprint(w, onceward.StableID(r.Context(), "id"), " ", key)
			}
			h, form := d.start(), []string{"Content-Type", "application/x-www-form-urlencoded"}
			equal(t, "another body", h.ask("b=3&a=1", form...), "422")
			contains(t, h.ask("b=2&a=1", form...), idAndProviderKey)
			equal(t, "taken", d.taken(), 0)
		}, runtime.Caller(func(*http.Request) string { return name }))
	}
}
