package runtime

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Concurrency lets at most n of a function's handlers run at once, across all
// instances. Other work is stored, uses no attempts, and starts as soon as there is room.
func Concurrency(n int) Option {
	return Option{name: "Concurrency", suits: trigger.Storable, apply: func(r *registration) error {
		if r.Limit.Concurrency != 0 {
			return errors.New("runtime.Concurrency is given twice: a function has one, for the whole of it or for each key")
		}
		r.Limit.Concurrency = n
		if n < 1 || n > manifest.MaxConcurrency {
			return fmt.Errorf("runtime.Concurrency(%d) must be from 1 to %d", n, manifest.MaxConcurrency)
		}
		return nil
	}}
}

// Rate lets at most n of a function's handlers start in any span of that length,
// across all instances. Other work waits as it does for [Concurrency].
func Rate(n int, per time.Duration) Option {
	return Option{name: "Rate", suits: trigger.Storable, apply: func(r *registration) error {
		switch {
		case r.Limit.Rate != 0:
			return errors.New("runtime.Rate is given twice: a function has one, for the whole of it or for each key")
		case n < 1:
			return fmt.Errorf("runtime.Rate(%d, %s) must allow at least 1", n, per)
		case per < 10*time.Millisecond || per > 24*time.Hour:
			return fmt.Errorf("runtime.Rate(%d, %s) needs a span from 10ms to 24h: write it with a unit, as in time.Minute", n, per)
		}
		r.Limit.Rate = n
		r.Limit.RateSeconds = per.Seconds()
		return nil
	}}
}

// LimitBy makes a function's [Concurrency] and [Rate] count each key apart, such as
// each customer. Keys are compared exactly, and the empty one is a key like any other.
func LimitBy[T any](key func(data T) string) Option {
	return Option{name: "LimitBy", suits: trigger.Storable, payload: reflect.TypeFor[T](), apply: func(r *registration) error {
		if r.limitKey != nil {
			return errors.New("runtime.LimitBy is given twice: join the parts into one key")
		}
		r.limitKey = key
		if key == nil {
			return errors.New("runtime.LimitBy was given nil")
		}
		return nil
	}}
}

func (r *registration) checkLimit() error {
	if r.limitKey != nil && !r.Limit.IsSet() {
		return errors.New("runtime.LimitBy limits nothing by itself: add runtime.Concurrency or runtime.Rate")
	}
	return nil
}

func limitKeyOf[T any](r *registration, data T) string {
	key, ok := r.limitKey.(func(T) string)
	if ok {
		return key(data)
	}
	return ""
}
