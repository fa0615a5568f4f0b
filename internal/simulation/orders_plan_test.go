package simulation

import (
	"fmt"
	"slices"
	"time"
)

var (
	topKinds   = []stepKind{moves, moves, moves, charges, charges, ships, sleeps, sleeps, awaits, awaits, forks, calls, reads}
	childKinds = []stepKind{moves, moves, charges, ships, sleeps}
	itemKinds  = []stepKind{moves, moves, charges, charges, sleeps, calls}
)

func (f *orders) plan(d dice) {
	w := f.w
	if !w.faultless() && d.chance(0.4) {
		between := d.upTo(0, 20*time.Second)
		w.after(d.upTo(busyFor), func() { w.deploy(between) })
	}
	for _, a := range arrivals(d, "order", 4) {
		o := planOrder(d, a.id)
		f.send(a.at, o)
		if d.chance(0.4) {
			send(w, a.at+d.upTo(20*w.latency, 5*time.Second, time.Minute), orderCancelled, "cancel "+o.ID, o.ID)
		}
		for _, s := range slices.Concat(o.Steps, o.Then) {
			if s.Kind == awaits && d.chance(0.8) {
				n := nod{ID: o.ID + " nod for " + s.Name, Order: o.ID, From: pick(d, desk.Key, till.Key), Signal: pick(d, approval, override)}
				f.sendNod(a.at+d.upTo(0, 30*time.Second), n)
			}
		}
	}
}

func (f *orders) send(at time.Duration, o order) {
	f.sent = append(f.sent, o)
	send(f.w, at, orderPlaced, o.ID, o)
}

func (f *orders) sendNod(at time.Duration, n nod) {
	f.nods = append(f.nods, n)
	send(f.w, at, orderApproved, n.ID, n)
}

func planOrder(d dice, id string) order {
	o := order{ID: id, Steps: planSteps(d, "", 5, topKinds...)}
	switch {
	case d.chance(0.25):
		o.Steps = append(o.Steps, planSteps(d, "last ", 1, balks)...)
	case d.chance(0.2):
		o.Then = planSteps(d, "again ", 2, topKinds...)
	case d.chance(0.03): // Its attempts take two hours.
		o.Steps = append(o.Steps, step{Kind: exhausts, Name: "exhaust", Tolerated: true})
	case d.chance(0.3) && !failsForGood(o.Steps):
		o.Steps = slices.Insert(o.Steps, d.IntN(len(o.Steps)+1), step{Kind: seals, Name: "seal"})
	}
	return o
}

func planSteps(d dice, prefix string, most int, kinds ...stepKind) (steps []step) {
	for i := range 1 + d.IntN(most) {
		s := step{Kind: pick(d, kinds...)}
		s.Name = fmt.Sprint(prefix, s.Kind, i)
		switch s.Kind {
		case moves:
			s.Account = pick(d, desk.Key, till.Key, "safe")
			s.Change = planChange(d)
		case charges, ships:
			s.Replies = planReplies(d)
			s.Change = planChange(d)
		case sleeps:
			s.WaitMs = 1 + int(d.upTo(time.Second, 40*time.Second).Milliseconds())
			s.Change = planChange(d)
		case awaits:
			s.WaitMs = 1 + int(d.upTo(time.Second, 40*time.Second).Milliseconds())
		case balks:
			s.Account = pick(d, desk.Key, till.Key)
			s.Tolerated = d.chance(0.2)
		case forks:
			s = planFork(d, s)
		case calls:
			s.Steps = planSteps(d, "inner ", 2, childKinds...)
			if d.chance(0.2) {
				s.Steps = append(s.Steps, planSteps(d, "final ", 1, balks)...)
				s.Tolerated = d.chance(0.5)
			}
		}
		steps = append(steps, s)
	}
	return steps
}

func planChange(d dice) change { return pick(d, "", "", "", "", "", "", added, removed, renamed) }

func planFork(d dice, s step) step {
	if d.chance(0.05) { // Its entries do not fit one write.
		s.Items = 45
		s.Steps = []step{{Kind: pick(d, moves, charges), Name: "wide", Account: "safe"}}
		return s
	}
	s.Items = 1 + d.IntN(3)
	s.AtMost = d.IntN(3)
	s.Steps = planSteps(d, "its ", 2, itemKinds...)
	return s
}

// failsForGood reports whether the steps end in an error that is final, unless they are cancelled first.
func failsForGood(steps []step) bool {
	return slices.ContainsFunc(steps, func(s step) bool { return !s.Tolerated && (s.Kind == balks || failsForGood(s.Steps)) })
}
