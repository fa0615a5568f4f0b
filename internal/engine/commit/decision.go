package commit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// A run that refuses or changes nothing is a decision. Its receipt is stored only
// when the handler acts on it; invocation.Decision says when that is.

var errOvertaken = errors.New("another delivery decided otherwise in the meantime")

// decide hands the invocation a run that changed nothing, and that no receipt contradicts.
func (c *commit) decide(tx *Tx) error {
	if !c.Function.Declared().Deduplicates() || tx.ctx.Err() != nil || !work.VerdictOf(tx.refusal).Until.IsZero() {
		return nil //nolint:nilerr // a refusal that came of running out of time is no decision
	}
	err := c.lookForFirstEvent(tx.ctx)
	if err != nil {
		return c.failure(err)
	}
	r := c.receipt(tx)
	r.Unchanged = true
	Refuse(&r, tx.refusal)
	var version store.Version
	d := &invocation.Decision{
		Step: c.step(), Refusal: tx.refusal,
		Keep: func(ctx context.Context) (err error) {
			if err = c.recordPartition(ctx); err == nil {
				version, err = c.keep(ctx, r)
			}
			return c.failure(err)
		},
		Withdraw: func(ctx context.Context) error { return c.withdraw(ctx, version) },
	}
	if c.Function.Declared().Claims() && (tx.refusal != nil || len(tx.result) > 0) {
		return c.DecideNow(tx.ctx, d) // such a handler has outside effects of its own
	}
	c.Decide(d)
	return nil
}

// keep stores a decision's receipt. Another delivery's will do if it decided the same.
func (c *commit) keep(ctx context.Context, r layout.Receipt) (store.Version, error) {
	c.Wakeups.NoteExpiry(ctx, c.partition)
	versions, err := c.DB.Writes.Apply(ctx, c.partition, c.insert(r, layout.Links{}))
	if err == nil {
		return versions[0], nil
	}
	found, version, readErr := c.readReceipt(ctx)
	switch {
	case readErr != nil:
		return "", err
	case !found.Unchanged || found.Fingerprint != r.Fingerprint || found.Subject != r.Subject || !bytes.Equal(found.Result, r.Result) || !slices.Equal(found.Refusal, r.Refusal):
		return "", errOvertaken
	}
	return version, nil
}

func (c *commit) withdraw(ctx context.Context, version store.Version) error {
	return c.failure(db.UnlessConflict(c.DB.Writes.Write(ctx, c.partition, store.Op{Action: store.Delete, Key: c.key, Version: version})))
}

// recall makes an earlier delivery's decision this invocation's. It returns the refusal, if it was one.
func (c *commit) recall(last *Tx, r layout.Receipt, version store.Version) error {
	d := &invocation.Decision{Step: c.step(), Withdraw: func(ctx context.Context) error { return c.withdraw(ctx, version) }}
	switch {
	case len(r.Refusal) == 0:
	case slices.Equal(causesOf(nil, last.refusal), r.Refusal):
		d.Refusal = last.refusal // the same again, and better than a copy
	default:
		d.Refusal = fmt.Errorf("%w", RefusalIn(r)) // wrapped, so that errors.Is can tell it from any other
		d.Copied = true
	}
	c.Decide(d)
	return d.Refusal
}

// maxCauses keeps a stored refusal inside one column.
const maxCauses = 6

// causesOf appends an error and those that it wraps, in the order in which errors.Is visits them.
func causesOf(causes []layout.Cause, err error) []layout.Cause {
	if err == nil || len(causes) == maxCauses {
		return causes
	}
	cause := layout.Cause{Type: fmt.Sprintf("%T", err), Text: layout.Clip(err.Error())}
	if value, err := codec.Marshal(err); err == nil && layout.Clip(string(value)) == string(value) {
		cause.Value = string(value)
	}
	causes = causesOf(append(causes, cause), errors.Unwrap(err))
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			causes = causesOf(causes, part)
		}
	}
	return causes
}

// recalled is a refusal read back from its receipt. It answers errors.Is and
// errors.As as the original did, so that the handler takes the same path again.
type recalled []layout.Cause

func (r recalled) Error() string { return r[0].Text }

// Is matches an error of the same type and text.
func (r recalled) Is(target error) bool {
	kind, text := fmt.Sprintf("%T", target), layout.Clip(target.Error())
	return slices.ContainsFunc(r, func(c layout.Cause) bool { return c.Type == kind && c.Text == text })
}

// As makes an error of the same type, with the exported fields that the original had.
func (r recalled) As(target any) bool {
	into := reflect.ValueOf(target).Elem()
	for _, c := range r {
		if c.Type == into.Type().String() {
			if into.Kind() == reflect.Pointer {
				into.Set(reflect.New(into.Type().Elem()))
			}
			_ = codec.Unmarshal([]byte(c.Value), target) // without its fields, the type still tells the handler what to do
			return true
		}
	}
	return false
}
