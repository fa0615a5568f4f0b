package app

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/wire"
)

const (
	// MaxRequestBytes is the largest request from the host. It repeats an event's
	// data in Metadata and escapes a batch, so this is well above 1 MB.
	MaxRequestBytes = 16 << 20

	// A body may pause for stallTimeout. All of it must come within bodyTimeout,
	// or within its function's own timeout if that is longer.
	stallTimeout = 10 * time.Second
	bodyTimeout  = 30 * time.Second

	// maxPooledBytes is the largest body that is pooled. Its buffer may be 256 KiB.
	maxPooledBytes = 192 << 10
	pieceBytes     = 64<<10 - bytes.MinRead
)

var (
	errTooLarge   = fmt.Errorf("%s of %d bytes (16 MiB)", wire.TooLargeText, MaxRequestBytes)
	errStalled    = fmt.Errorf("the request's body paused for %s, or took too long to arrive; try again", stallTimeout)
	errOverloaded = fmt.Errorf("the function has used its share of the instance's limit of %d requests or %d MiB at once; try again",
		invocation.Room.Count, invocation.Room.Bytes>>20)
)

// admission is one request's share of the load, and its body.
type admission struct {
	load     *invocation.Load
	function string
	taken    invocation.Amount
	source   timedBody
	buffer   bytes.Buffer
	// body is in the buffer, unless it is large.
	body []byte
}

var (
	admissions = sync.Pool{New: func() any { return new(admission) }}
	pieces     = sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 0, pieceBytes+bytes.MinRead)) }}
)

// admit reads a request's body, unless that would pass a limit. If it succeeds, the caller must call done.
func admit(load *invocation.Load, w http.ResponseWriter, r *http.Request, fn *Function) (*admission, error) {
	defer startAnswer(r.Context()) // This is for a refusal too, which may first wait for the console.
	a := admissions.Get().(*admission)
	a.load = load
	a.function = fn.Name
	a.taken = invocation.Amount{}
	a.source = timedBody{r.Body, http.NewResponseController(w), time.Now().Add(max(bodyTimeout, fn.Timeout()))}
	err := a.readAll(r.ContentLength)
	if err != nil {
		source := a.source
		a.done(true)
		if errors.Is(err, errOverloaded) {
			// Hanging up on a host that is still sending would make the answer a broken connection.
			_, _ = io.CopyN(io.Discard, source, MaxRequestBytes)
		}
		return nil, err
	}
	_ = a.source.connection.SetReadDeadline(time.Time{}) // A deadline that stayed would end the handler's context.
	return a, nil
}

func (a *admission) readAll(length int64) error {
	if length > MaxRequestBytes {
		return errTooLarge
	}
	admitted := a.take(invocation.Amount{Count: 1})
	if !admitted {
		return errOverloaded
	}
	n, err := a.buffer.ReadFrom(io.LimitReader(a, maxPooledBytes))
	a.body = a.buffer.Bytes()
	if err == nil && n == maxPooledBytes {
		a.body, err = a.readRest()
	}
	// A small body holds all of a buffer that a larger one has left in the pool.
	spare := invocation.Amount{Bytes: max(int64(a.buffer.Cap())-a.taken.Bytes, 0)}
	a.load.Add(a.function, spare)
	a.taken = a.taken.Plus(spare)
	return err
}

func (a *admission) take(more invocation.Amount) bool {
	taken := a.load.Take(a.function, more)
	if !taken {
		return false
	}
	a.taken = a.taken.Plus(more)
	return true
}

// readRest returns the whole of a large body. One buffer would double as it grew,
// and be garbage if the request were then shed; pieces go on to the next request.
func (a *admission) readRest() ([]byte, error) {
	parts := [][]byte{a.buffer.Bytes()}
	for {
		piece := pieces.Get().(*bytes.Buffer)
		defer pieces.Put(piece)
		piece.Reset()
		n, err := piece.ReadFrom(io.LimitReader(a, pieceBytes))
		if err != nil {
			return nil, err
		}
		parts = append(parts, piece.Bytes())
		if n < pieceBytes {
			return bytes.Join(parts, nil), nil
		}
	}
}

// Read counts the body as it comes: the host sends it chunked, with no length.
func (a *admission) Read(p []byte) (int, error) {
	n, err := a.source.Read(p)
	if a.taken.Bytes+int64(n) > MaxRequestBytes {
		return n, errTooLarge
	}
	if n == 0 {
		return 0, err
	}
	taken := a.take(invocation.Amount{Bytes: int64(n)})
	if !taken {
		return n, errOverloaded
	}
	return n, err
}

// footprint lets the engine go on counting the body, if it has to abandon a handler.
func (a *admission) footprint() *work.Body { return &work.Body{Bytes: a.taken.Bytes} }

// done ends the request. Its buffer is reused only if nothing can still be
// reading it, as a handler that outlived its deadline may be.
func (a *admission) done(reuse bool) {
	a.load.Add(a.function, a.taken.Negated())
	if reuse {
		a.load = nil
		a.source = timedBody{}
		a.body = nil
		a.buffer.Reset()
		admissions.Put(a)
	}
}

// timedBody is a request's body with a deadline.
type timedBody struct {
	body       io.Reader
	connection *http.ResponseController
	deadline   time.Time
}

// Read fails with errStalled if the sender pauses too long, or misses the deadline.
func (b timedBody) Read(p []byte) (int, error) {
	wait := min(stallTimeout, time.Until(b.deadline))
	_ = b.connection.SetReadDeadline(time.Now().Add(wait)) // A test's recorder has no connection.
	n, err := b.body.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errStalled
	}
	return n, err
}

func statusFor(admitErr error) int {
	switch {
	case errors.Is(admitErr, errTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(admitErr, errOverloaded):
		return http.StatusServiceUnavailable
	case errors.Is(admitErr, errStalled):
		return http.StatusRequestTimeout
	}
	return http.StatusBadRequest
}
