package parttest

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// ErrDown is the error of a request that a Link has failed.
var ErrDown = errors.New("the store is out of reach")

// Fault is what a Link does to one write.
type Fault int

// The faults.
const (
	NoFault   Fault = iota
	Dropped         // The write never reaches the store.
	ReplyLost       // The write lands, and its caller gets an error.
)

// Link is one process's connection to a store. It counts requests, and can fail writes.
type Link struct {
	*memory.Store

	mu       sync.Mutex
	requests int
	faultOf  func(store.Partition, []store.Op) Fault
}

// Break has faultOf decide the fate of each write from now on. Nil mends the link.
func (l *Link) Break(faultOf func(store.Partition, []store.Op) Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faultOf = faultOf
}

// Requests returns how many reads and writes the process has made.
func (l *Link) Requests() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests
}

func (l *Link) count() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests++
}

func (l *Link) fault(p store.Partition, ops []store.Op) Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faultOf == nil {
		return NoFault
	}
	return l.faultOf(p, ops)
}

// Get implements store.Reader.
func (l *Link) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	l.count()
	return l.Store.Get(ctx, p, key)
}

// Range implements store.Reader.
func (l *Link) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	l.count()
	return l.Store.Range(ctx, p, r)
}

// Apply implements store.Store.
func (l *Link) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	l.count()
	fault := l.fault(p, ops)
	if fault == Dropped {
		return nil, ErrDown
	}
	versions, err := l.Store.Apply(ctx, p, ops)
	if fault == ReplyLost {
		return nil, ErrDown
	}
	return versions, err
}
