package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"

	"github.com/onceward/onceward/store"
)

// FlakyScheme goes in front of a SQL store's URL to make some of its calls fail.
const FlakyScheme = "flaky"

// The faults of a flaky store. It prints the text of each that it injects as a line.
var (
	ErrDropped   = errors.New("injected: the request never reached storage")
	ErrLostReply = errors.New("injected: storage's reply was lost")
)

// Mishap returns the fault that a storage call should suffer, or nil. One call
// in 50 is dropped, and one write in 50 is made but its reply is lost.
func Mishap(write bool) error {
	n := rand.N(50)
	switch {
	case n == 0:
		return ErrDropped
	case n == 1 && write:
		return ErrLostReply
	}
	return nil
}

func init() {
	store.Register(FlakyScheme, func(url string) (store.Store, error) {
		s, err := store.Open(strings.TrimPrefix(url, FlakyScheme+":"))
		if err != nil {
			return nil, err
		}
		return flaky{s.(store.SQL)}, nil
	})
}

type flaky struct{ store.SQL }

func (f flaky) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	return unreliably(false, func() (store.Row, error) { return f.SQL.Get(ctx, p, key) })
}

func (f flaky) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	rows, err := unreliably(false, func() (iter.Seq2[store.Row, error], error) { return f.SQL.Range(ctx, p, r), nil })
	if err != nil {
		return func(yield func(store.Row, error) bool) { yield(store.Row{}, err) }
	}
	return rows
}

func (f flaky) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	return unreliably(true, func() ([]store.Version, error) { return f.SQL.Apply(ctx, p, ops) })
}

func (f flaky) ApplyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	return unreliably(true, func() ([][]store.Version, error) { return f.SQL.ApplyAll(ctx, batches) })
}

func unreliably[T any](write bool, call func() (T, error)) (none T, _ error) {
	mishap := Mishap(write)
	if mishap == nil {
		return call()
	}
	if errors.Is(mishap, ErrLostReply) {
		_, err := call()
		if err != nil {
			return none, err
		}
	}
	fmt.Println(mishap)
	return none, mishap
}
