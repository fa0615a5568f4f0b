package chatapi

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
)

// reply is an endpoint's answer.
type reply struct {
	status int
	body   any // sent as JSON; nil for none
}

var noContent = reply{status: http.StatusNoContent}

// problem is an RFC 9457 answer, and the error that causes one.
type problem struct {
	Title      string    `json:"title"`
	Status     int       `json:"status"`
	Detail     string    `json:"detail"`
	Code       chat.Code `json:"code,omitzero"`
	RetryAfter int       `json:"retryAfterSeconds,omitzero"`
}

// Error returns the problem's detail.
func (p *problem) Error() string { return p.Detail }

func (p *problem) reply() reply { return reply{p.Status, p} }

func newProblem(status int, detail string) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

var refusalStatus = map[chat.Code]int{
	chat.NotFound:      http.StatusNotFound,
	chat.NotMember:     http.StatusForbidden,
	chat.ReadOnly:      http.StatusForbidden,
	chat.Slowmode:      http.StatusTooManyRequests,
	chat.BlockedWord:   http.StatusUnprocessableEntity,
	chat.NotPending:    http.StatusConflict,
	chat.EndpointTaken: http.StatusConflict,
}

func refused(r *chat.Refusal) *problem {
	p := newProblem(refusalStatus[r.Code], r.Detail)
	p.Code = r.Code
	if r.Code == chat.Slowmode {
		p.RetryAfter = int(math.Ceil(r.Wait.Seconds()))
	}
	return p
}

// answer turns a guarded commit's result into its reply.
func answer[T any](status int, result chat.Result[T]) reply {
	if result.Refusal != nil {
		return refused(result.Refusal).reply()
	}
	return reply{status, result.Value}
}

// explain turns any error into a problem. One that is not the caller's fault is
// logged, and not shown.
func explain(ctx context.Context, err error) *problem {
	p, ok := errors.AsType[*problem](err)
	if ok {
		return p
	}
	refusal, ok := errors.AsType[*chat.Refusal](err)
	if ok {
		return refused(refusal)
	}
	if errors.Is(err, onceward.ErrIDReused) {
		return newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	onceward.Logger(ctx).Error("the request could not be served", zap.Error(err))
	p = newProblem(http.StatusServiceUnavailable, "storage did not answer; try again, with the same Idempotency-Key if there was one")
	p.RetryAfter = 1
	return p
}

// serve makes an endpoint an ordinary handler. The endpoint sees only valid ids in its path.
func serve(endpoint func(ctx context.Context, r *http.Request) (reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer reply
		err := checkPath(r)
		if err == nil {
			answer, err = endpoint(r.Context(), r)
		}
		if err != nil {
			answer = explain(r.Context(), err).reply()
		}
		err = answer.write(w)
		if err != nil {
			onceward.Logger(r.Context()).Error("the answer could not be written", zap.Error(err))
		}
	}
}

func (r reply) write(w http.ResponseWriter) error {
	if r.body == nil {
		w.WriteHeader(r.status)
		return nil
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	p, ok := r.body.(*problem)
	if ok {
		w.Header().Set("Content-Type", "application/problem+json")
		if p.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(p.RetryAfter))
		}
	}
	w.WriteHeader(r.status)
	return json.MarshalWrite(w, r.body)
}
