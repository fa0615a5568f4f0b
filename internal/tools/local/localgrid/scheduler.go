package localgrid

import (
	"bytes"
	"context"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/onceward/onceward/event"
)

const (
	// settleDelay is how long a finished delivery may wait to share a write.
	// A kill within it causes a redelivery, which Event Grid allows.
	settleDelay = 10 * time.Millisecond
	// maxGroup bounds the requests and results that share one write.
	maxGroup = 256
	// maxUnwanted bounds the event types that are reported as matching nothing.
	maxUnwanted = 100
)

// request is a publish, or a change of subscriptions.
type request struct {
	messages      []message
	subscribe     bool
	subscriptions []Subscription
	reply         chan error
}

// result is what became of the deliveries that a lane took together.
type result struct {
	lane    *lane
	taken   []key
	again   []delivery // the ones that are not over
	retryAt time.Time
}

// lane is a subscription's place in its bucket.
type lane struct {
	bucket   []byte
	sub      *Subscription // nil while it is left out
	taken    key           // deliveries up to this one are in flight or finished
	nextDue  time.Time     // of the first one after taken; zero if there is none
	waiting  int           // deliveries in the bucket
	inFlight int
	turn     int
}

// scheduler is the one goroutine that touches the queue. Whatever arrives
// during a write shares the next one.
type scheduler struct {
	*Grid
	lanes    []*lane
	finished []result
	settleBy time.Time
	unwanted []string
}

func (s *scheduler) run(ctx context.Context) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		var publishes []request
		take := func(r request) {
			if r.subscribe {
				r.reply <- s.subscribe(r.subscriptions)
			} else {
				publishes = append(publishes, r)
			}
		}
		select {
		case r := <-s.requests:
			take(r)
		case r := <-s.results:
			s.finish(r)
		case <-timer.C:
		case <-ctx.Done():
			s.write(nil)
			return
		}
		for n := 1; n < maxGroup; n++ {
			select {
			case r := <-s.requests:
				take(r)
			case r := <-s.results:
				s.finish(r)
			default:
				n = maxGroup
			}
		}
		if len(publishes) > 0 || len(s.finished) > 0 && !s.now().Before(s.settleBy) {
			s.write(publishes)
		}
		timer.Reset(s.dispatch(ctx).Sub(s.now()))
	}
}

func (s *scheduler) finish(r result) {
	r.lane.inFlight--
	if len(s.finished) == 0 {
		s.settleBy = s.now().Add(settleDelay)
	}
	s.finished = append(s.finished, r)
}

// write stores the publishes and settles the finished deliveries, in one transaction.
func (s *scheduler) write(publishes []request) {
	now := s.now()
	change := map[*lane]int{}
	accepted := 0
	err := s.queue.Update(func(tx *bbolt.Tx) error {
		for _, r := range s.finished {
			err := r.settle(tx)
			if err != nil {
				return err
			}
			change[r.lane] += len(r.again) - len(r.taken)
		}
		for _, p := range publishes {
			accepted += len(p.messages)
			for _, m := range p.messages {
				for _, l := range s.route(m) {
					err := l.put(tx, now, delivery{schema: m.schema, raw: m.raw, published: now, lastAttempt: now})
					if err != nil {
						return err
					}
					change[l]++
				}
			}
		}
		return nil
	})
	if err == nil {
		for l, n := range change {
			l.waiting += n
		}
		s.finished = nil
		s.accepted.Add(int64(accepted))
		s.count()
	} else {
		s.opts.Logf("cannot write the queue: %v", err)
		s.settleBy = now.Add(time.Second)
	}
	for _, p := range publishes {
		p.reply <- err
	}
}

// route returns the lanes that want m. If none does, it reports that once for each
// event type, since the cause is often a typing mistake.
func (s *scheduler) route(m message) (lanes []*lane) {
	for _, l := range s.lanes {
		if l.sub != nil && l.sub.Matches(m.eventType, m.subject) {
			lanes = append(lanes, l)
		}
	}
	if len(lanes) == 0 && len(s.unwanted) < maxUnwanted && !slices.Contains(s.unwanted, m.eventType) {
		s.unwanted = append(s.unwanted, m.eventType)
		s.opts.Logf("no function takes the type %q with the subject %q, so the event goes nowhere", m.eventType, m.subject)
	}
	return lanes
}

func (r result) settle(tx *bbolt.Tx) error {
	bucket := tx.Bucket(r.lane.bucket)
	for _, k := range r.taken {
		err := bucket.Delete(k[:])
		if err != nil {
			return err
		}
	}
	for _, d := range r.again {
		err := r.lane.put(tx, r.retryAt, d)
		if err != nil {
			return err
		}
	}
	return nil
}

// put adds a delivery, always after the ones already taken.
func (l *lane) put(tx *bbolt.Tx, due time.Time, d delivery) error {
	bucket := tx.Bucket(l.bucket)
	bucket.FillPercent = 0.9 // keys mostly ascend
	sequence, err := bucket.NextSequence()
	if err != nil {
		return err
	}
	if due.Before(l.taken.due()) {
		due = l.taken.due()
	}
	k := newKey(due, sequence)
	if l.nextDue.IsZero() || k.due().Before(l.nextDue) {
		l.nextDue = k.due()
	}
	return bucket.Put(k[:], d.encode())
}

func (s *scheduler) count() {
	total := 0
	for _, l := range s.lanes {
		if l.sub != nil {
			total += l.waiting
		}
	}
	s.pending.Store(int64(total))
}

// dispatch starts the deliveries that are due and have room, and returns when to look again.
func (s *scheduler) dispatch(ctx context.Context) time.Time {
	now := s.now().Round(0)
	wake := now.Add(time.Hour)
	if len(s.finished) > 0 {
		wake = s.settleBy
	}
	for _, l := range s.lanes {
		for !s.paused.Load() && l.sub != nil && l.inFlight < s.opts.Concurrency && !l.nextDue.IsZero() {
			if l.nextDue.After(now) {
				if l.nextDue.Before(wake) {
					wake = l.nextDue
				}
				break
			}
			var batch []delivery
			err := s.queue.View(func(tx *bbolt.Tx) error { batch = l.take(tx, now); return nil })
			if err != nil {
				s.opts.Logf("cannot read the queue: %v", err)
				return now.Add(time.Second)
			}
			if len(batch) > 0 {
				s.start(ctx, l, batch)
			}
		}
	}
	return wake
}

// take returns the next request's worth of due deliveries.
func (l *lane) take(tx *bbolt.Tx, now time.Time) (batch []delivery) {
	cursor := tx.Bucket(l.bucket).Cursor()
	k, v := cursor.Seek(l.taken[:])
	if bytes.Equal(k, l.taken[:]) {
		k, v = cursor.Next()
	}
	for size := 0; k != nil && !key(k).due().After(now) && len(batch) < max(l.sub.BatchSize, 1); k, v = cursor.Next() {
		d := decodeDelivery(k, v)
		size += len(d.raw) + 1
		if len(batch) > 0 && (size >= event.MaxBytes || d.schema != batch[0].schema || d.attempts != batch[0].attempts) {
			break
		}
		batch = append(batch, d)
		l.taken = d.key
	}
	l.nextDue = (time.Time{})
	if k != nil {
		l.nextDue = key(k).due()
	}
	return batch
}

func (s *scheduler) start(ctx context.Context, l *lane, batch []delivery) {
	l.inFlight++
	l.turn++
	sub := l.sub
	turn := l.turn
	s.running.Go(func() {
		r := result{lane: l}
		for _, d := range batch {
			r.taken = append(r.taken, d.key)
		}
		r.again, r.retryAt = s.deliver(ctx, sub, turn, batch)
		if ctx.Err() != nil {
			return // cut short, so the attempt does not count
		}
		select {
		case s.results <- r:
		case <-ctx.Done():
		}
	})
}
