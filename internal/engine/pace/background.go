package pace

import (
	"context"
	"sync"
)

// Background tracks an engine's goroutines. Unlike those of a WaitGroup, they may
// start while someone waits, because a handler that outlived its deadline can still commit.
type Background struct {
	closing chan struct{}
	once    sync.Once

	mu      sync.Mutex
	running int
	// idle is closed when running falls to zero.
	idle chan struct{}
}

// NewBackground returns a Background with nothing running.
func NewBackground() *Background { return &Background{closing: make(chan struct{})} }

// Go runs do in a goroutine that Close waits for.
func (b *Background) Go(do func()) {
	b.mu.Lock()
	b.running++
	if b.running == 1 {
		b.idle = make(chan struct{})
	}
	b.mu.Unlock()
	go func() {
		defer b.finish()
		do()
	}()
}

// GoAside is Go for one piece of bookkeeping, under the context that Aside gives.
func (b *Background) GoAside(ctx context.Context, do func(context.Context)) {
	b.Go(func() {
		ctx, cancel := Aside(ctx)
		defer cancel()
		do(ctx)
	})
}

func (b *Background) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	if b.running == 0 {
		close(b.idle)
	}
}

// Closing is closed when goroutines should stop lingering.
func (b *Background) Closing() <-chan struct{} { return b.closing }

// IsClosing reports whether Closing is closed.
func (b *Background) IsClosing() bool {
	select {
	case <-b.closing:
		return true
	default:
		return false
	}
}

// Close hurries the goroutines and waits for them.
func (b *Background) Close(ctx context.Context) error {
	b.once.Do(func() { close(b.closing) })
	b.mu.Lock()
	idle := b.idle
	b.mu.Unlock()
	if idle == nil {
		return nil
	}
	return Await(ctx, idle)
}
