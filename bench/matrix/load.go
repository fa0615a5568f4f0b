package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/bench/matrix/ledger"
	"github.com/onceward/onceward/internal/tools/local/harness"
)

const accounts = 16

// The mix: one request in so many does each of these. They are prime, so every combination occurs.
const (
	schedulesJob   = 19 // due within a second
	startsWorkflow = 31
	isRefused      = 23 // the handler stages everything, then rolls back
	isRepeated     = 29 // sent again although it was acknowledged
	isAbandoned    = 3  // its client gives up at the first failure; the others try again with the same key
)

// load is the clients, and their record of the answers that they got.
type load struct {
	rig    *rig
	issued atomic.Int64
	failed atomic.Int64 // requests that got neither 201 nor 422

	mu      sync.Mutex
	answers answers
}

func account(n int) string { return "a" + strconv.Itoa(n) }

// accountOf gives half of the requests to one account, so that even on a slow store it
// publishes often enough to have its wake-ups written in advance.
func accountOf(request int) string {
	if request%(2*accounts) >= accounts {
		return account(0)
	}
	return account(request % accounts)
}

// run keeps a fixed number of requests in flight, until the cell has had its writes and its faults.
func (l *load) run(ctx context.Context) error {
	var faultsOver atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer faultsOver.Store(true)
		return l.rig.inject(ctx, l)
	})
	for range min(max(l.rig.writes/150, 16), 96) {
		group.Go(func() error {
			for !faultsOver.Load() || l.acknowledged() < l.rig.writes {
				err := until(ctx, l.subscriberKeepsUp)
				if err != nil {
					return err
				}
				err = l.write(ctx, int(l.issued.Add(1)))
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// subscriberKeepsUp holds the load to what the whole system can take. Otherwise
// most deliveries would come after the last fault.
func (l *load) subscriberKeepsUp() bool {
	return l.rig.grid == nil || l.rig.grid.Pending() < max(l.rig.writes/50, 100)
}

func (l *load) write(ctx context.Context, number int) error {
	req := ledger.Request{Number: number, Account: accountOf(number), Refuse: number%isRefused == 0, Workflow: number%startsWorkflow == 0}
	if number%schedulesJob == 0 {
		req.JobAt = time.Now().Add(rand.N(time.Second))
	}
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	for repeat := number%isRepeated == 0; ; {
		reply, err := harness.Fetch(ctx, l.rig, http.MethodPost, nodeURL(rand.N(l.rig.nodes))+ledger.Path, body, "Idempotency-Key", strconv.Itoa(number))
		status := reply.Status
		switch {
		case err != nil:
			return err
		case status == http.StatusCreated && repeat:
			repeat = false
			l.record(number, status)
			continue
		case status == http.StatusCreated, status == http.StatusUnprocessableEntity && req.Refuse:
			l.record(number, status)
			return nil
		case status < http.StatusInternalServerError:
			return fmt.Errorf("write %d was answered %d", number, status)
		}
		l.failed.Add(1)
		err = harness.Sleep(ctx, 20*time.Millisecond)
		if err != nil || number%isAbandoned == 0 {
			return err
		}
	}
}

func (l *load) record(number, status int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if status == http.StatusCreated {
		l.answers.acknowledged[number] = true
	} else {
		l.answers.refused[number] = true
	}
}

func (l *load) acknowledged() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.answers.acknowledged)
}

// await returns once n more writes have been acknowledged.
func (l *load) await(ctx context.Context, n int) error {
	goal := l.acknowledged() + n
	return until(ctx, func() bool { return l.acknowledged() >= goal })
}
