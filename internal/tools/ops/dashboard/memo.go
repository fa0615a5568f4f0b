package dashboard

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store"
)

const (
	// smallRows is the size of the largest reading that a page waits for. A larger one goes on in the
	// background.
	smallRows = 2000
	// requestRows is what one request to the store counts for, in rows.
	requestRows = 10
	// outdated is the age at which a page that shows an old reading reloads itself for the new one.
	outdated = time.Minute
	// readTimeout ends a reading that nobody may be waiting for any more.
	readTimeout = 10 * time.Minute
)

// memo keeps the last reading of something whose cost grows with the store. While
// that is small, it is read anew for every page. Once it is large, it is read in
// the background, and pages show the last reading with its age.
type memo[T any] struct {
	mu      sync.Mutex
	last    reading[T]
	running *meter // nil if no reading is under way
}

// memos holds a memo for each of the last few things that were asked for.
type memos[T any] struct {
	mu    sync.Mutex
	byKey map[string]*memo[T]
}

// of returns the memo of a key. If there are most already, it forgets them.
func (m *memos[T]) of(key string, most int) *memo[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byKey[key] == nil {
		if m.byKey == nil || len(m.byKey) == most {
			m.byKey = map[string]*memo[T]{}
		}
		m.byKey[key] = new(memo[T])
	}
	return m.byKey[key]
}

// A reader takes a reading, and counts its work on the meter.
type reader[T any] func(context.Context, *meter) (T, error)

type reading[T any] struct {
	value        T
	err          error
	large        bool
	actions      int64 // how many had ended when it began
	began, ended time.Time
}

// serves reports whether the reading is recent enough for a page. A large one
// serves for five times as long as it took, so that browsing is a light load on the store.
func (r reading[T]) serves(asked time.Time) bool {
	return !r.ended.Before(asked) || r.large && r.err == nil && time.Since(r.ended) < 3*time.Second+5*r.ended.Sub(r.began)
}

// predates reports whether the reading began before something that the visit must see.
func (r reading[T]) predates(v *visit) bool {
	return r.actions < v.actions || r.began.Before(v.notBefore)
}

// start begins a reading, unless one is under way, and returns its meter.
func (m *memo[T]) start(d *dashboard, read reader[T]) *meter {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running == nil {
		work := &meter{large: make(chan struct{}), done: make(chan struct{})}
		m.running = work
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
			defer cancel()
			r := reading[T]{began: time.Now(), actions: d.actions.ended.Load()}
			r.value, r.err = read(ctx, work)
			m.mu.Lock()
			defer m.mu.Unlock()
			r.ended = time.Now()
			r.large = work.rows.Load() > smallRows
			m.last = r
			m.running = nil
			close(work.done)
		}()
	}
	return m.running
}

// poll returns the last reading. If that is too old for the visit, it also starts a new one, and
// returns the new one's meter.
func (m *memo[T]) poll(v *visit, read reader[T]) (last reading[T], next *meter) {
	m.mu.Lock()
	last = m.last
	m.mu.Unlock()
	if !last.predates(v) && last.serves(v.began) {
		return last, nil
	}
	return last, m.start(v.dashboard, read)
}

// get waits for a new reading as long as that stays small. Otherwise it returns the last reading, and
// notes its age in the frame. The value is zero until the first reading has ended.
func (m *memo[T]) get(v *visit, read reader[T]) (T, error) {
	last, next := m.poll(v, read)
	for next != nil && !last.large && next.endsSmall(v.ctx) {
		last, next = m.poll(v, read)
	}
	if next != nil && (!last.large || time.Since(last.ended) > outdated || last.predates(v)) {
		v.Counting = true
	}
	if !last.ended.IsZero() && last.ended.Before(v.began) && (v.CountedAt.IsZero() || last.began.Before(v.CountedAt)) {
		v.CountedAt = last.began
	}
	return last.value, last.err
}

// latest returns the value of the last reading, which is zero if there has been none.
func (m *memo[T]) latest() T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last.value
}

// meter counts the rows of one reading.
type meter struct {
	rows        atomic.Int64
	large, done chan struct{}
}

func (m *meter) add(rows int64) {
	total := m.rows.Add(rows)
	if total > smallRows && total-rows <= smallRows {
		close(m.large)
	}
}

// endsSmall waits until the reading has ended, or has turned out to be large.
func (m *meter) endsSmall(ctx context.Context) bool {
	select {
	case <-m.done:
		return true
	case <-m.large:
	case <-ctx.Done():
	}
	return false
}

// metered is a store whose reads count on a meter.
type metered struct {
	store.Store
	*meter
}

// meteredOperator returns an operator that only reads, and counts that on a meter.
func (d *dashboard) meteredOperator(work *meter, app manifest.Manifest) *operator.Operator {
	return operator.New(&services.Services{Store: metered{d.services.Store, work}, Table: d.services.Table}, app)
}

// Get implements store.Reader.
func (m metered) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	m.add(requestRows)
	return m.Store.Get(ctx, p, key)
}

// Range implements store.Reader.
func (m metered) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		m.add(requestRows)
		for row, err := range m.Store.Range(ctx, p, r) {
			m.add(1)
			if !yield(row, err) {
				return
			}
		}
	}
}
