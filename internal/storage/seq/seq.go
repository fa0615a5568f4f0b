// Package seq works on sequences of values that come with errors, as a store's rows do.
package seq

import (
	"iter"
	"slices"
)

// From makes a sequence of a function that yields items, and may then fail. Once
// yield has returned false, further items and the error are dropped.
func From[T any](produce func(yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		wanted := true
		err := produce(func(item T) bool {
			wanted = wanted && yield(item, nil)
			return wanted
		})
		if err != nil && wanted {
			yield(*new(T), err)
		}
	}
}

// Of yields the items, or only the error if there is one.
func Of[T any](items []T, err error) iter.Seq2[T, error] {
	return From(func(yield func(T) bool) error {
		if err == nil {
			slices.Values(items)(yield)
		}
		return err
	})
}

// Filter yields the items that match, and every error.
func Filter[T any](items iter.Seq2[T, error], match func(T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		items(func(item T, err error) bool { return err == nil && !match(item) || yield(item, err) })
	}
}

// Map converts each item, and passes its error on with it.
func Map[From, To any](items iter.Seq2[From, error], convert func(From) To) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		for item, err := range items {
			if !yield(convert(item), err) {
				return
			}
		}
	}
}

// Collect returns all the items, or the first error.
func Collect[T any](items iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// Chunk yields the items so many at a time, and the rest last. It stops at an error.
func Chunk[T any](items iter.Seq2[T, error], size int) iter.Seq2[[]T, error] {
	return From(func(yield func([]T) bool) error {
		var some []T
		for item, err := range items {
			if err != nil {
				return err
			}
			some = append(some, item)
			if len(some) < size {
				continue
			}
			if !yield(some) {
				return nil
			}
			some = nil
		}
		if len(some) > 0 {
			yield(some)
		}
		return nil
	})
}
