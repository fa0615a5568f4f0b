package simulation

import (
	"net/http"
	"regexp"
	"slices"
	"time"
)

var orderID = regexp.MustCompile(`order-\d+`)

func (f *orders) check() {
	for _, o := range f.sent {
		completed := f.checkOutcome(o)
		restarted := f.seen.of("restart of "+o.ID) > 0 // That takes nothing back.
		f.checkSteps(o.ID, o.Steps, completed || restarted)
		f.checkSteps(o.ID, o.Then, completed)
		f.checkSignals(o)
	}
}

// checkSignals checks that each signal was taken once or listed for a person, and that one partition's were taken in order.
func (f *orders) checkSignals(o order) {
	w := f.w
	takers := map[string]int{}
	last := map[string]int{}
	for _, s := range slices.Concat(o.Steps, o.Then) {
		taken, ok := f.taken.Load(o.ID + " " + s.Name)
		if !ok {
			continue
		}
		n := taken.(nod)
		if n.Number < last[n.From] {
			w.fail(o.ID, "the signal %q was overtaken by a later one from %s", n.ID, n.From)
		}
		last[n.From] = n.Number
		takers[n.ID]++
	}
	listed := w.discards.of("signal for "+o.ID) > 0
	for _, n := range f.nods {
		if n.Order == o.ID && (takers[n.ID] > 1 || !listed) {
			w.expect(o.ID, "steps that took "+n.ID, takers[n.ID], 1)
		}
	}
}

func (f *orders) checkOutcome(o order) (completed bool) {
	w := f.w
	request := func(*process) *http.Request { return newRequest(http.MethodGet, "/api/orders/"+o.ID, nil) }
	outcome := w.serve(w.luck.roll("outcome"), request, time.Minute).Body.String()
	doomed := failsForGood(o.Steps) || failsForGood(o.Then)
	cancelled := w.stored(desk, "cancelled "+o.ID) > 0
	sealed := f.seen.of("seal of "+o.ID) > 0

	// A cancellation that comes during the last step is too late to stop it.
	allowed := map[string]bool{"the end": !doomed, "failed": doomed, "cancelled": cancelled}
	if !allowed[outcome] || cancelled && sealed {
		w.fail(o.ID, "its outcome is %q, where doomed is %t, cancelled is %t and sealed is %t", outcome, doomed, cancelled, sealed)
	}
	return outcome == "the end"
}

// checkSteps checks that every step was taken and stands, or else that each that was taken has been undone.
func (f *orders) checkSteps(path string, steps []step, completed bool) {
	w := f.w
	subject := orderID.FindString(path)
	for _, s := range steps {
		id := path + " " + s.Name
		due := completed && s.Change != added && s.Change != removed
		undone := w.provider.keys.of("undo " + id)
		var taken int
		switch s.Kind {
		case moves:
			taken = w.stored(shop.Partition(s.Account), id)
			undone = w.stored(shop.Partition(s.Account), "undo "+id)
		case charges:
			taken = w.provider.keys.of(id)
		case ships:
			taken = w.provider.byID.of(id)
		case calls:
			taken = oneIf(f.seen.of("success of "+id) > 0)
			due = due && !failsForGood(s.Steps)
			f.checkSteps(id, s.Steps, taken == 1)
		default:
			for _, item := range s.items() {
				f.checkSteps(id+" "+item, s.Steps, completed)
			}
			continue
		}
		if due || taken > 1 {
			w.expect(subject, "effects of "+id, taken, 1)
		}
		w.expect(subject, "undoings of "+id, undone, taken*oneIf(!completed))
	}
}
