package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/request"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/wire"
)

// Middleware wraps an HTTP function.
type Middleware = func(http.Handler) http.Handler

// HTTPOptions is what an HTTP function's options set.
type HTTPOptions struct {
	Middleware  []Middleware
	Key, Caller func(*http.Request) string // Either of these may be nil, for the default.
}

// Use adds middleware for every HTTP function.
func (a *App) Use(middleware ...Middleware) {
	if slices.ContainsFunc(middleware, func(m Middleware) bool { return m == nil }) {
		a.errs = append(a.errs, errors.New("App.Use was given nil"))
	}
	a.middleware = append(a.middleware, middleware...)
}

// endpoint serves one HTTP function on one instance.
type endpoint struct {
	in *Instance
	fn *Function
	// chain is the middleware around serve. It is nil if there is none.
	chain http.Handler
	// warned is the hour in which work.LogNoKey was last logged.
	warned atomic.Int64
}

func (in *Instance) newEndpoint(fn *Function, forAll []Middleware) *endpoint {
	e := &endpoint{in: in, fn: fn}
	all := slices.Concat(forAll, fn.Middleware)
	if len(all) > 0 {
		e.chain = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x, ok := r.Context().Value(exchangeKey{}).(*exchange)
			if !ok {
				panic("a middleware replaced the request's context: derive the new one from r.Context()")
			}
			x.serve(w, r)
		})
		for _, wrap := range slices.Backward(all) {
			e.chain = wrap(e.chain)
		}
	}
	return e
}

// exchange is one request, as it arrived. Middleware may change its own copy.
type exchange struct {
	*endpoint
	call   work.Call
	url    url.URL
	header http.Header
	body   []byte
}

type exchangeKey struct{}

// ServeHTTP runs the function. The host proxies these requests and takes
// no log lines back, so they go to the console.
func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := newCall(r, e.in.console.Logger())
	admitted, err := admit(e.in.Engine.Load, w, r, e.fn)
	if err != nil {
		refuse(w, call, e.fn, err)
		return
	}
	defer admitted.done(false)
	call.Body = admitted.footprint()
	x := &exchange{endpoint: e, call: call, url: *r.URL, header: r.Header, body: admitted.body}
	r = x.withBody(r)
	if e.chain == nil {
		x.serve(w, r)
		return
	}

	// Middleware can log and read as a handler does, but it is no part of the work that the key names.
	ctx := e.in.Engine.Enter(context.WithValue(r.Context(), exchangeKey{}, x), call, &e.fn.Function)
	ctx, cancel := context.WithTimeout(ctx, e.fn.Timeout())
	defer cancel()
	answer := newResponse()
	err = work.Recovered(func() error { e.chain.ServeHTTP(answer, r.Clone(ctx)); return nil })
	if err != nil {
		x.log().Error(work.LogFailed, zap.Error(err))
		answer = x.failure(err)
	}
	answer.sendTo(w)
}

func (x *exchange) log() *zap.Logger { return x.call.Logger(x.fn.Name, "") }

// serve answers a request that the middleware has let through.
func (x *exchange) serve(w http.ResponseWriter, r *http.Request) {
	var keyed request.Request
	err := work.Recovered(func() error { keyed = x.identify(r); return nil })
	if err != nil {
		x.log().Error(work.LogFailed, zap.Error(err))
		x.failure(err).sendTo(w)
		return
	}
	if keyed.Key == "" {
		x.runUnprotected(r).sendTo(w)
		return
	}
	fingerprint := keyed.Fingerprint
	keeps := x.fn.Declared().Deduplicates()
	if !keeps {
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			x.run(r, invocation.Request{}).answer.sendTo(w) // A plain read has no use for its key.
			return
		}
		keyed.Content = ""
		keyed.Fingerprint = "" // Every try runs, whatever it holds; only a Once objects.
	}

	x.call.Key = keyed.Key
	try, err := x.in.Engine.Requests.Begin(r.Context(), &x.fn.Function, keyed)
	switch {
	case err != nil:
		x.turnAway(err).sendTo(w)
	case try.Work().Answered:
		x.repeat(r, try, keyed.NamedBy == byFunction).sendTo(w)
	default:
		x.call.Attempt = try.Attempt()
		req := try.Work()
		req.Fingerprint = cmp.Or(req.Fingerprint, fingerprint)
		ran := x.run(r, req)
		x.conclude(try, ran)
		ran.answer.sendTo(w)
	}
}

// result is how one run of the handler ended.
type result struct {
	// answer is the handler's own, or one that stands for err.
	answer *response
	err    error
	// inv is nil unless the answer is the handler's own.
	inv *invocation.Invocation
	// cutShort means that the handler's context ended first.
	cutShort bool
}

func (x *exchange) run(r *http.Request, req invocation.Request) result {
	own := result{answer: newResponse()}
	err := x.in.Engine.Invoke(r.Context(), x.call, &x.fn.Function, req, func(ctx context.Context) error {
		s, err := invocation.Of(ctx)
		if err != nil {
			return err
		}
		panicked := work.Recovered(func() error { x.fn.HTTP.ServeHTTP(own.answer, r.WithContext(ctx)); return nil })
		own.inv = s.Invocation()
		own.cutShort = ctx.Err() != nil
		if req.Answered && own.inv.BeganStep() && !own.answer.deniesAccess() {
			return nil // It was let in, and what it made of the barred step does not matter.
		}
		return cmp.Or(panicked, own.answer.err(x.fn.Key != nil))
	})
	_, answered := errors.AsType[answeredError](err)
	if err != nil && !answered {
		return result{answer: x.failure(err), err: err}
	}
	own.err = err
	return own
}

// runUnprotected runs a request that has no key, and warns at most once an hour if it wrote.
func (x *exchange) runUnprotected(r *http.Request) *response {
	ran := x.run(r, invocation.Request{})
	if ran.inv != nil && ran.inv.BeganStep() && x.fn.Declared().Deduplicates() {
		hour := time.Now().Unix() / 3600
		lastWarned := x.warned.Swap(hour)
		if lastWarned != hour {
			x.log().Warn(work.LogNoKey)
		}
	}
	return ran.answer
}

// conclude decides what a retry will meet.
func (x *exchange) conclude(try *request.Try, ran result) {
	status := ran.answer.status
	keeps := x.fn.Declared().Deduplicates()
	switch {
	case errors.Is(ran.err, work.ErrIDReused): // A request that left receipts but no row has used the key.
		try.Forget()
	case ran.inv == nil:
		try.Release()
	case !ran.inv.UsedIdentity() && (ran.err != nil || status == http.StatusBadRequest):
		// Turned away at the door, as with an expired token or a bad signature. The mended request may use the key.
		try.Forget()
	case !ran.inv.UsedIdentity() && !keeps:
		try.Forget()
	case ran.err != nil, ran.inv.FailedStep(), !keeps:
		try.Release()
	case ran.cutShort && (status == 0 || status >= http.StatusBadRequest): // It gave up.
		try.Release()
	default:
		try.Keep(ran.answer.encode())
	}
}

// repeat answers a retry with the kept answer.
func (x *exchange) repeat(r *http.Request, try *request.Try, authenticated bool) *response {
	encoded, err := try.Answer(r.Context())
	var kept *response
	if err == nil {
		kept, err = decodeResponse(encoded)
	}
	if err != nil {
		return x.turnAway(err)
	}
	req := try.Work()
	if lacksItsCookies(kept) {
		delete(kept.header, setCookie)
		if kept.status < http.StatusBadRequest {
			return x.remakeCookies(r, req, kept)
		}
	}
	if kept.status >= http.StatusBadRequest || authenticated {
		_ = x.in.Engine.Invoke(r.Context(), x.call, &x.fn.Function, req, func(context.Context) error { return nil }) // This only counts the duplicate.
		return kept
	}

	// The handler may do its own authentication, so it runs as far as its first step, and may still refuse.
	ran := x.run(r, req)
	if ran.err != nil {
		return ran.answer
	}
	return kept
}

// turnAway answers a request that could not begin.
func (x *exchange) turnAway(err error) *response {
	answer := newResponse()
	switch {
	case errors.Is(err, work.ErrIDReused):
		answer = x.failure(err)
	case errors.Is(err, request.ErrOtherCaller):
		wire.Fail(answer, http.StatusUnprocessableEntity, "this Idempotency-Key was used before with other credentials, and that request "+
			"may have been applied. For a new request, send a new, random key. For retries to outlast a change of credentials, "+
			"the function must say who its caller is with runtime.Caller")
	case errors.Is(err, request.ErrOtherHeaders):
		wire.Fail(answer, http.StatusUnprocessableEntity, "this Idempotency-Key was used before with another host or other headers, and that request "+
			"may have been applied. For a new request, send a new, random key. A retry must repeat every header that could name a caller, "+
			"unless the function says who its caller is with runtime.Caller")
		err = fmt.Errorf("%w: this one has %q", err, comparedHeaders(x.header))
	default:
		detail := "storage did not answer"
		if errors.Is(err, request.ErrRunning) {
			detail = err.Error()
		}
		answer.header.Set("Retry-After", "1")
		wire.Fail(answer, http.StatusServiceUnavailable, detail+"; try again with the same Idempotency-Key")
	}
	x.log().Warn("refused", zap.Error(err))
	return answer
}

// failure stands in for the answer of a handler that did not give one, or whose answer is void.
func (x *exchange) failure(err error) *response {
	answer := newResponse()
	switch {
	case errors.Is(err, work.ErrIDReused):
		wire.Fail(answer, http.StatusUnprocessableEntity, "this Idempotency-Key was used before with a different request")
	case errors.Is(err, work.ErrErased):
		wire.Fail(answer, http.StatusGone, "this request was applied before, and its answer has since been erased")
	case errors.Is(err, context.DeadlineExceeded):
		wire.Fail(answer, http.StatusServiceUnavailable, "the function ran out of time; try again")
	case errors.Is(err, invocation.ErrNoRoom):
		wire.Fail(answer, http.StatusServiceUnavailable, err.Error()+"; try again")
	default:
		wire.Fail(answer, http.StatusInternalServerError, "the function failed; see invocation "+x.call.ID)
	}
	return answer
}
