package simulation

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/host/trigger"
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

// Two deliveries read the workflow. One runs it to its restart, while the other's claim is on its way.
func TestRestartedWorkflowNeverRunsWithItsOldPayload(t *testing.T) {
	silenceTopic := func(p *process) { p.w.spoil("the topic is DOWN", &p.w.weather.topicDownUntil, 10*time.Second) }
	withFaults(t, newOrders, func(f *orders) {
		f.w.odds.duplicate = 0.8
		f.send(0, order{ID: "order-00", Steps: []step{{Kind: charges, Name: "first"}}, Then: []step{{Kind: charges, Name: "second"}}})
	}, fault{when: writing("shop/desk/", toState("claimed")), fate: slow(3 * time.Second), then: silenceTopic})
}

func TestSignalSurvivesAWriteOfUnknownOutcome(t *testing.T) {
	withFaults(t, newOrders, func(f *orders) {
		f.sendNod(0, nod{ID: "order-00 nod", Order: "order-00", From: desk.Key, Signal: approval})
		f.send(time.Second, order{ID: "order-00", Steps: []step{{Kind: awaits, Name: "await", WaitMs: 1000}}})
	},
		fault{when: writing("shop/desk/!ow:r:s:", deletes), fate: slow(11 * time.Second)},
		fault{when: writing("shop/desk/", toState("pending")), fate: slow(3 * time.Second)})
}

// The journal cannot be written, the process dies, and the workflow is cancelled. Had the
// step gone ahead with nothing to say so, nobody would know to undo it.
func TestStepIsUndoneOrNeverTakenAfterTheJournalFails(t *testing.T) {
	unwritten := fault{when: writing("shop/desk/!ow:r:w:", anyRow), fate: lost()}
	fatal := unwritten
	fatal.then = (*process).crash
	withFaults(t, newOrders, func(f *orders) {
		f.send(0, order{ID: "order-00", Steps: []step{{Kind: charges, Name: "charge"}, {Kind: sleeps, Name: "sleep", WaitMs: 1000}}})
		send(f.w, 5*time.Second, orderCancelled, "cancel order-00", "order-00")
	}, unwritten, unwritten, unwritten, fatal)
}

// A try that is known to have had no effect says nothing of the try before it.
func TestStepInDoubtIsUndoneThoughALaterTryWasRefused(t *testing.T) {
	withFaults(t, newOrders, func(f *orders) {
		charge := step{Kind: charges, Name: "charge", Replies: []reply{goesQuiet, refuses}}
		f.send(0, order{ID: "order-00", Steps: []step{charge, {Kind: sleeps, Name: "sleep", WaitMs: 1000}}})
		send(f.w, 20*time.Second, orderCancelled, "cancel order-00", "order-00")
	})
}

// The batch comes back at once, so the instance does not look for holds. It handles the first message, and stores the second.
func TestHoldDoesNotWaitForAMessageThatHasBeenHandled(t *testing.T) {
	halfStoreABatch(t, script{fails}, 0)
}

// Both messages would succeed, and leave nothing to tell the hold that its first has been handled.
func TestInstanceThatGetsItsPartitionBackLooksForHolds(t *testing.T) {
	halfStoreABatch(t, nil, 10*time.Second)
}

// halfStoreABatch has one instance hold a key for two messages, and manage to store only the second,
// which has the script. After the wait, the batch goes to the instance that took the batch before.
func halfStoreABatch(t *testing.T, second script, wait time.Duration) {
	simulate(t, setting{seed: 1, hosting: dedicated, instances: 2, latency: 10 * time.Millisecond, features: []func(*world) feature{newReadings}}, func(w *world) {
		f := w.features[0].(*readings)
		scripts := []script{nil, {fails}, second}
		for i, s := range scripts {
			r := reading{ID: fmt.Sprint("reading-", i), Meter: "gas", Number: i + 1, Script: s}
			f.sent = append(f.sent, r)
			f.hub = append(f.hub, trigger.Message{ID: r.ID, Sequence: int64(r.Number), Headers: event.Headers{Key: r.Meter}, Body: encode(r), Time: w.began})
		}
		usual, other := w.current()[0], w.current()[1]
		w.place(func(p *process, r request) fate {
			storesFirst := writing("onceward/job-", func(op store.Op) bool { return strings.Contains(op.Columns["body"].Text(), "reading-1") })
			if p == other && storesFirst(r) {
				return lost()
			}
			return fate{}
		})
		fn := w.function("Read")
		deliver := func(p *process, batch []trigger.Message, want int) {
			reply := httptest.NewRecorder()
			p.handler.ServeHTTP(reply, newRequest(http.MethodPost, "/Read", trigger.Of(fn).Write(fn, batch...)))
			w.expect("reading", "the status of a delivery", reply.Code, want)
		}
		deliver(usual, f.hub[:1], http.StatusOK)
		deliver(other, f.hub[1:], http.StatusInternalServerError)
		time.Sleep(wait)
		deliver(usual, f.hub[1:], http.StatusOK)
	})
}
