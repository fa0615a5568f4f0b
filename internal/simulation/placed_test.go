package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/store"
)

// These tests place their faults by hand, where a seed would come upon them only now and then.
// The simulation's own checks then say whether the guarantees have held.

// fault befalls the first request that it matches, once the faults before it have struck.
type fault struct {
	when func(request) bool
	fate fate
	then func(*process) // if set, befalls the request's sender
}

// withFaults runs one feature on two instances. It fails if a fault finds no request to strike.
func withFaults[F feature](t *testing.T, newFeature func(*world) feature, work func(F), faults ...fault) {
	var mu sync.Mutex
	s := setting{seed: 1, hosting: dedicated, instances: 2, latency: 10 * time.Millisecond, features: []func(*world) feature{newFeature}}
	simulate(t, s, func(w *world) {
		w.place(func(p *process, r request) fate {
			mu.Lock()
			defer mu.Unlock()
			if len(faults) == 0 || !faults[0].when(r) {
				return fate{}
			}
			f := faults[0]
			faults = faults[1:]
			if f.then != nil {
				time.AfterFunc(time.Millisecond, func() { f.then(p) })
			}
			return f.fate
		})
		work(w.features[0].(F))
	})
	if len(faults) > 0 {
		t.Errorf("%d of the faults found no request to strike", len(faults))
	}
}

// writing matches a request that writes a row whose place starts with the prefix, and that passes the test.
func writing(prefix string, test func(store.Op) bool) func(request) bool {
	return func(r request) bool {
		return r.verb == write && slices.ContainsFunc(r.batches[0].Ops, func(op store.Op) bool {
			return strings.HasPrefix(place{r.partition, op.Key}.String(), prefix) && test(op)
		})
	}
}

func anyRow(store.Op) bool     { return true }
func deletes(op store.Op) bool { return op.Action == store.Delete }

func toState(state string) func(store.Op) bool {
	return func(op store.Op) bool { return op.Columns["state"].Text() == state }
}

func TestClaimThatLandsAfterItWasGivenUpStrandsNothing(t *testing.T) {
	claimsIn := map[onceward.EventType[payment]]string{
		payOnceInJob:     "onceward/job-",
		paySingleShot:    "onceward/job-",
		paySingleShotJob: "payments/ledger/",
	}
	for way, partition := range claimsIn {
		for _, arrives := range []time.Duration{10010 * time.Millisecond, 11 * time.Second, 19 * time.Second} {
			t.Run(fmt.Sprint(way, " ", arrives), func(t *testing.T) {
				withFaults(t, newEffects, func(f *effects) { f.send(0, payment{ID: "payment", Way: way}) },
					fault{when: writing(partition, toState("claimed")), fate: late(arrives, time.Minute)})
			})
		}
	}
}

func TestRowsExpireThoughTheirWakeupFailedAtFirst(t *testing.T) {
	note := fault{when: writing("onceward/expiry-0/", anyRow), fate: lost()}
	withFaults(t, newJobs, func(f *jobs) { f.send(0, chore{ID: "chore", List: "home", DueMs: 1}) }, note, note)
}

func TestRowsExpireThoughNobodyKnowsThatTheyWereWritten(t *testing.T) {
	for _, partition := range []string{"onceward/request-", "invoices/book/"} {
		t.Run(partition, func(t *testing.T) {
			withFaults(t, newRequests, func(f *requests) { f.send(0, invoice{ID: "invoice", Key: "key", GivesUp: true, Quiet: true}) },
				fault{when: writing(partition, anyRow), fate: late(time.Second, 0)})
		})
	}
}

func TestTaskExpiresThoughItsProcessDiedAsItEnded(t *testing.T) {
	withFaults(t, newEffects, func(f *effects) { f.send(0, payment{ID: "payment", Way: paySingleShot}) },
		fault{when: writing("onceward/job-", toState("done")), then: (*process).crash})
}

// The first attempt refuses, and fails to withdraw its refusal. The second is sent, and finds that
// receipt. It withdraws it, and only then does its own batch land.
func TestCommitThatLandsAfterARefusalWasWithdrawnSendsItsEvents(t *testing.T) {
	withFaults(t, newJobs, func(f *jobs) { f.send(0, chore{ID: "chore", List: "home", DueMs: 1, NotYet: []bool{true}}) },
		fault{when: writing("chores/home/!ow:r:", deletes), fate: lost()},
		fault{when: writing("chores/home/done chore", anyRow), fate: late(3*time.Second, 0)})
}
