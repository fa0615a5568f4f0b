package dashboard

import (
	"maps"
	"sync"
	"time"
)

// On a large store a page answers from a reading that may be older than what it is asked about.
// It may show what such a reading has, but must not say that what it lacks does not exist.

// questions remembers when each page that is still counting was first asked for. A reload is not a new question.
type questions struct {
	mu   sync.Mutex
	open map[string]question // by the page's address
}

type question struct{ first, last time.Time }

// ask returns when the page was first asked for.
func (q *questions) ask(address string, now time.Time) time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open == nil {
		q.open = map[string]question{}
	}
	maps.DeleteFunc(q.open, func(_ string, left question) bool { return now.Sub(left.last) > outdated })
	asked, known := q.open[address]
	if !known {
		asked.first = now
	}
	asked.last = now
	q.open[address] = asked
	return asked.first
}

// settle notes that the page has had its answer.
func (q *questions) settle(address string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.open, address)
}

// insist keeps the page counting until its readings are no older than the question.
func (v *visit) insist() { v.notBefore = v.asked }

// lookFor calls look. If that finds nothing in an old reading, it insists on a new one and calls it again.
// So nothing exists only if the page is then not Counting.
func (v *visit) lookFor(look func() (found bool, err error)) error {
	found, err := look()
	if found || err != nil || v.CountedAt.IsZero() {
		return err
	}
	v.insist()
	_, err = look()
	return err
}
