package localgrid

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
)

const responseTimeout = 30 * time.Second

// What an attempt that got no answer has in place of an HTTP status.
const (
	statusNoConnection = 1
	statusTimedOut     = 2
)

// failures holds, for each kind of failure, Azure's name for it, the shortest wait
// before a retry, and the reason that Azure gives if it does not retry at all.
var failures = map[int]struct {
	outcome       string
	minWait       time.Duration
	undeliverable string
}{
	statusNoConnection:               {outcome: "SocketError", minWait: 30 * time.Second},
	statusTimedOut:                   {outcome: "TimedOut"},
	http.StatusBadRequest:            {outcome: "BadRequest", undeliverable: "UndeliverableDueToHttpBadRequest"},
	http.StatusUnauthorized:          {outcome: "Unauthorized", undeliverable: "UndeliverableDueToClientError"},
	http.StatusForbidden:             {outcome: "Forbidden", undeliverable: "UndeliverableDueToClientError"},
	http.StatusNotFound:              {outcome: "NotFound", minWait: 5 * time.Minute},
	http.StatusRequestTimeout:        {outcome: "TimedOut", minWait: 2 * time.Minute},
	http.StatusRequestEntityTooLarge: {outcome: "PayloadTooLarge", undeliverable: "UndeliverableDueToClientError"},
	http.StatusTooManyRequests:       {outcome: "Busy"},
	http.StatusServiceUnavailable:    {outcome: "Busy", minWait: 30 * time.Second},
}

func outcome(status int) string { return cmp.Or(failures[status].outcome, "GenericError") }

// deliver makes one attempt at a batch, whose deliveries share a schema and a
// count of attempts. It returns those that must be taken up again, and when.
func (g *Grid) deliver(ctx context.Context, sub *Subscription, turn int, batch []delivery) ([]delivery, time.Time) {
	live, dead := g.sift(batch, g.now())
	if len(live) > 0 {
		started := g.now()
		status := g.attempt(ctx, sub, turn, live)
		if ctx.Err() != nil {
			return nil, time.Time{}
		}
		for i := range live {
			live[i].attempts++
			live[i].lastStatus = status
			live[i].lastAttempt = started
		}
		if status >= http.StatusOK && status <= http.StatusNoContent {
			g.delivered.Add(int64(len(live)))
			live = nil
		} else if g.giveUp(live[0], time.Time{}) != "" {
			dead = append(dead, live...)
			live = nil
		}
	}
	wait := manifest.RedeliveryWait(1)
	if len(live) > 0 {
		wait = max(manifest.RedeliveryWait(live[0].attempts), failures[live[0].lastStatus].minWait)
	}
	wait = time.Duration(float64(wait) * (1 + rand.Float64()/10) / g.opts.TimeScale)
	if len(live) > 0 {
		g.retried.Add(int64(len(live)))
		g.opts.Logf("%s: attempt %d of %d failed for %s; the next is in %s",
			sub.Name, live[0].attempts, g.opts.MaxAttempts, describe(live), wait.Round(time.Millisecond))
	}
	if len(dead) > 0 {
		err := g.deadLetter(ctx, sub, dead)
		if err != nil {
			g.opts.Logf("%s: cannot write a dead letter, and will try again: %v", sub.Name, err)
			live = append(live, dead...)
		}
	}
	return live, g.now().Add(wait)
}

func (g *Grid) sift(batch []delivery, now time.Time) (live, dead []delivery) {
	for _, d := range batch {
		if g.giveUp(d, now) == "" {
			live = append(live, d)
		} else {
			dead = append(dead, d)
		}
	}
	return live, dead
}

// giveUp returns the reason why d is a dead letter, or "" while it is not. It judges
// the event's age at due, the time of the retry, and ignores age if due is zero.
func (g *Grid) giveUp(d delivery, due time.Time) string {
	switch {
	case failures[d.lastStatus].undeliverable != "":
		return failures[d.lastStatus].undeliverable
	case d.attempts >= g.opts.MaxAttempts:
		return "MaxDeliveryAttemptsExceeded"
	case d.attempts > 0 && due.After(d.published.Add(g.opts.TimeToLive)):
		return "TimeToLiveExceeded"
	}
	return ""
}

// attempt returns the subscriber's status.
func (g *Grid) attempt(ctx context.Context, sub *Subscription, turn int, batch []delivery) int {
	ctx, cancel := context.WithTimeout(ctx, responseTimeout)
	defer cancel()
	if sub.Receive != nil {
		events := make([]event.Event, len(batch))
		for i, d := range batch {
			events[i] = d.event()
		}
		if sub.Receive(ctx, events) != nil {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}
	req, err := newDelivery(ctx, sub, sub.Endpoints[turn%len(sub.Endpoints)], batch)
	if err != nil {
		return statusNoConnection
	}
	resp, err := g.opts.Transport.RoundTrip(req)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return statusTimedOut
	case err != nil:
		return statusNoConnection
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 1<<16) // so that the connection is used again
	return resp.StatusCode
}

func newDelivery(ctx context.Context, sub *Subscription, endpoint string, batch []delivery) (*http.Request, error) {
	first := batch[0]
	body := first.raw
	contentType := "application/cloudevents+json; charset=utf-8"
	if first.schema == eventGrid || sub.BatchSize > 0 {
		body = nil
		contentType = "application/cloudevents-batch+json; charset=utf-8"
		for _, d := range batch {
			body = append(append(body, ','), d.raw...)
		}
		body = append(body, ']')
		body[0] = '['
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Aeg-Event-Type", "Notification")
	req.Header.Set("Aeg-Subscription-Name", bucketName(sub.Name))
	req.Header.Set("Aeg-Delivery-Count", strconv.Itoa(first.attempts))
	if first.schema == eventGrid {
		contentType = "application/json; charset=utf-8"
		version := strconv.QuoteToASCII(first.event().DataVersion) // a header cannot hold just any text
		req.Header.Set("Aeg-Data-Version", version[1:len(version)-1])
		req.Header.Set("Aeg-Metadata-Version", "1")
	}
	req.Header.Set("Content-Type", contentType)
	return req, nil
}

func (d delivery) event() event.Event {
	e, _ := event.Parse(d.raw) // it was checked when it was published
	return e
}

func describe(batch []delivery) string {
	if len(batch) > 1 {
		return fmt.Sprintf("%d events", len(batch))
	}
	return "event " + batch[0].event().ID
}
