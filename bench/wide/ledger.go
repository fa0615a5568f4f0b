package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/tools/local/devhost"
)

// order is the data that ./strained takes.
type order struct {
	ID, Row string
	WorkMS  int
}

// ledger is what the app has acknowledged.
type ledger struct {
	ids atomic.Int64

	mu     sync.Mutex
	events []string       // each must have its row, or be a stored event
	jobs   map[string]int // by the id of the request that scheduled them
}

func (l *ledger) newID() string { return fmt.Sprint("o", l.ids.Add(1)) }

func (f *fleet) post(instance int, path, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(f.ctx, http.MethodPost, path, strings.NewReader(body))
	reply := httptest.NewRecorder()
	request.Header.Set("Aeg-Event-Type", "Notification")
	f.hosts[instance%len(f.hosts)].ServeHTTP(reply, request)
	if reply.Code >= http.StatusBadRequest && reply.Body.Len() > 0 {
		f.refusal.CompareAndSwap(nil, new(reply.Body.String()))
	}
	return reply
}

// deliver sends a function one event, once, and reports whether it was acknowledged. Extra is more members for its data.
func (f *fleet) deliver(instance int, function string, o order, extra string) bool {
	o.ID = f.newID()
	event := fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"/wide","type":"strain.%s","data":{"id":%[1]q,"row":%[3]q,"workMs":%[4]d%[5]s}}`,
		o.ID, function, cmp.Or(o.Row, o.ID), o.WorkMS, extra)
	if f.post(instance, devhost.WebhookPath+"?functionName="+function, event).Code != http.StatusAccepted {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, o.ID)
	return true
}

// scheduleJobs stores jobs that are due at once, in one commit. It returns "" unless that was acknowledged.
func (f *fleet) scheduleJobs(kind string, count int) (id string) {
	id = f.newID()
	if f.post(0, fmt.Sprintf("/api/schedule/%s/%s/%d", kind, id, count), "").Code != http.StatusOK {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.jobs == nil {
		f.jobs = map[string]int{}
	}
	f.jobs[id] = count
	return id
}

// numbers runs a query for a name and a number.
func (f *fleet) numbers(query string) (map[string]int, error) {
	rows, err := f.db.QueryContext(f.ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := map[string]int{}
	for rows.Next() {
		var (
			name string
			n    int
		)
		err := rows.Scan(&name, &n)
		if err != nil {
			return nil, err
		}
		all[name] = n
	}
	return all, rows.Err()
}

// doneAt is when each order was recorded, in Unix milliseconds.
func (f *fleet) doneAt() (map[string]int, error) {
	return f.numbers(`SELECT substr(row_key, 6), (columns->>'MS')::bigint FROM onceward_rows WHERE row_key LIKE 'done:%'`)
}

// audit checks the store against the ledger, and that each counter counts its rows once.
func (f *fleet) audit() (acknowledged int, err error) {
	done, err1 := f.doneAt()
	stored, err2 := f.numbers(`SELECT columns->>'eventId', 1 FROM onceward_rows WHERE row_key LIKE '!ow:j:%' AND columns->>'eventId' IS NOT NULL`)
	jobs, err3 := f.numbers(`SELECT substr(partition_key, 6), count(*) FROM onceward_rows WHERE partition_key LIKE 'jobs-%' AND row_key LIKE '!ow:j:%' GROUP BY 1`)
	miscounted, err4 := f.numbers(`SELECT partition_key, count(*) FROM onceward_rows WHERE table_name = 'tallies' AND partition_key NOT LIKE 'sql-%' GROUP BY 1
		HAVING count(*) FILTER (WHERE row_key LIKE 'done:%') <> coalesce(max((columns->>'N')::int) FILTER (WHERE row_key = 'counter'), 0)`)
	err = cmp.Or(err1, err2, err3, err4, want("counters that differ from their rows", len(miscounted), 0))
	if err != nil {
		return 0, err
	}
	for _, id := range f.events {
		_, ok := done[id]
		if !ok && stored[id] == 0 {
			return 0, fmt.Errorf("event %s was acknowledged, and is neither applied nor stored", id)
		}
	}
	acknowledged = len(f.events)
	for id, count := range f.jobs {
		err := want("stored jobs of request "+id, jobs[id], count)
		if err != nil {
			return 0, err
		}
		acknowledged += count
	}
	return acknowledged, nil
}

// tally is how some requests ended.
type tally struct {
	mu         sync.Mutex
	ok, failed latencies
}

func (t *tally) time(request func() bool) {
	began := time.Now()
	ok := request()
	t.mu.Lock()
	defer t.mu.Unlock()
	list := &t.failed
	if ok {
		list = &t.ok
	}
	took := time.Since(began)
	at, _ := slices.BinarySearch(*list, took)
	*list = slices.Insert(*list, at, took)
}

// at returns a quantile, or zero if there are none.
func (l latencies) at(share float64) time.Duration {
	if len(l) == 0 {
		return 0
	}
	return l[int(float64(len(l)-1)*share)]
}

// atRate starts n requests evenly over a time, whether or not the earlier ones have been answered.
func (f *fleet) atRate(n int, over time.Duration, request func(i int) bool) *tally {
	var (
		all     tally
		running sync.WaitGroup
	)
	for i, began := 0, time.Now(); i < n && f.ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(over * time.Duration(i) / time.Duration(n))))
		running.Go(func() { all.time(func() bool { return request(i) }) })
	}
	running.Wait()
	return &all
}

// inTurn has writers each send one request after another for a time.
func (f *fleet) inTurn(writers int, over time.Duration, request func(writer int) bool) *tally {
	var (
		all     tally
		running sync.WaitGroup
	)
	end := time.Now().Add(over)
	for writer := range writers {
		running.Go(func() {
			for time.Now().Before(end) && f.ctx.Err() == nil {
				all.time(func() bool {
					ok := request(writer)
					if !ok {
						time.Sleep(100 * time.Millisecond)
					}
					return ok
				})
			}
		})
	}
	running.Wait()
	return &all
}

// live sends the first instance 20 ordinary events a second for a time.
func (f *fleet) live(over time.Duration) *tally {
	return f.atRate(int(over.Seconds()*20), over, func(int) bool { return f.deliver(0, "Live", order{}, "") })
}
