package simulation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/store"
)

// These checks hold whichever features a seed has. They read the rows as docs/reference/storage.md describes them.

const (
	// mostDelay is how long due work may wait once all is calm: a watchdog's longest wait, and the next sweep.
	mostDelay = 7 * time.Minute
	// mostSettling allows for the longest back-off that a storm can lead to.
	mostSettling = 3 * time.Hour
)

func (r row) isTask() bool { return strings.HasPrefix(r.key, "!ow:j:") }

// subject returns the name by which the story knows a row's work.
func (r row) subject() string {
	return cmp.Or(r.text("eventId"), strings.TrimPrefix(r.key, "!ow:j:"))
}

// dueAt returns when the app should next do something about a row, if it is work that needs no person.
func (r row) dueAt() (due time.Time, isWork bool) {
	passive := r.text("kind") == "effect" // Only its handler takes it up again.
	switch {
	case strings.HasPrefix(r.key, "!ow:o:"):
		return r.columns["at"].Time(), !r.columns["tombstone"].Bool()
	case r.partition.Table == ownTable && strings.HasPrefix(r.key, "k|"): // The sweep tidies a hold that has been left.
		return r.written.Add(20 * time.Minute), true
	case r.isTask() && r.text("state") == "pending":
		return r.columns["due"].Time(), !passive
	case r.isTask() && r.text("state") == "claimed":
		return r.columns["deadline"].Time(), !passive || r.columns["singleShot"].Bool()
	}
	return time.Time{}, false
}

// afterThoseAhead puts off the time of a stored message, since it must wait for the earlier messages of its key.
func (r row) afterThoseAhead(due time.Time, rows []row) time.Time {
	if r.text("hold") == "" {
		return due
	}
	for _, other := range rows {
		if other.isTask() && other.text("hold") == r.text("hold") {
			due = slices.MaxFunc([]time.Time{due, other.columns["due"].Time(), other.columns["updated"].Time()}, time.Time.Compare)
		}
	}
	return due
}

func (r row) needsPerson() bool {
	return r.isTask() && (r.text("state") == "stranded" || r.text("state") == "quarantined")
}

// checkWrite checks that a claim is ended only by the process that holds it, by an erasure, or once it has run out.
func (w *world) checkWrite(before, after row) {
	held := before.isTask() && before.text("state") == "claimed" && time.Until(before.columns["deadline"].Time()) > w.skew
	ended := after.text("state") != "claimed" || after.text("owner") != before.text("owner")
	if held && ended && after.writer != before.claimer && !after.columns["erased"].Bool() {
		w.fail(before.subject(), "%s held the claim on %v, and another has ended it", before.claimer.name, before.place)
	}
}

// settle waits until all the work has ended, with an operator's help where it needs that. It reports
// false if some never does.
func (w *world) settle() bool {
	for ; ; time.Sleep(30 * time.Second) {
		calmFrom := w.forecast().calmFrom
		if w.now() <= calmFrom {
			continue
		}
		var left []row
		rows := w.storage.all()
		for _, r := range rows {
			due, isWork := r.dueAt()
			due = r.afterThoseAhead(due, rows)
			if isWork && w.now() > max(calmFrom, due.Sub(w.began))+mostDelay+2*w.skew {
				w.fail(r.subject(), "%v was due at %s, and nothing has come for it", r.place, clock(due))
				return false
			}
			if isWork || r.needsPerson() {
				left = append(left, r)
			}
		}
		switch {
		case len(left) == 0 && w.underWay.Load() == 0:
			return true
		case w.now() > mostSettling && len(left) > 0:
			w.fail(left[0].subject(), "%v never ends", left[0].place)
			return false
		case w.now() > mostSettling:
			w.fail("does not acknowledge", "a delivery or a request never succeeds")
			return false
		case w.now() > calmFrom+time.Minute && !w.attend(left):
			return false
		}
	}
}

// age lets the retention pass, with a sweep now and then, and checks that nothing of Onceward's is left.
func (w *world) age() {
	w.resting.Store(true)
	for _, p := range w.current() {
		p.enter()() // It may have been standing still.
	}
	time.Sleep(2 * time.Minute)
	for _, p := range w.current() {
		if p.handler == nil { // A worker would sweep every ten seconds for days.
			p.stop()
		}
	}
	for day := 0; day == 0 || w.checkAges(day); day++ {
		w.sweep()
		time.Sleep(24 * time.Hour)
	}
}

// checkAges reports whether any rows are left that may yet go in time.
func (w *world) checkAges(day int) (left bool) {
	// A row's wake-up comes within two days of its time, and here the sweep may take another day to see that.
	const mostAge = (retentionDays+4)*24*time.Hour + time.Hour
	for _, r := range w.storage.all() {
		ours := r.partition.Table == ownTable || strings.HasPrefix(r.key, "!ow:")
		forGood := r.partition == store.Partition{Table: ownTable, Key: "control"} || r.key == "!ow:0"
		// The one exception that the docs make is for a process that ends before it has set the wake-up.
		excused := r.writer != nil && r.writer.isDead() && !w.storage.expires(r.partition) && !strings.HasPrefix(r.key, "w|")
		if !ours || forGood || excused {
			continue
		}
		age := time.Since(r.written)
		if strings.HasPrefix(r.key, "w|") { // A stale wake-up stays until its time.
			age = time.Since(r.columns["due"].Time())
		}
		if age > mostAge || day > 30 {
			w.fail(r.key, "it has outlived its retention in %s", r.partition)
			return false
		}
		left = true
	}
	return left
}

// run is a handler at work.
type run struct {
	p     *process
	what  string
	id    string
	began time.Duration
}

// leastExcuse is how much time a process must have lost for another to take over its claim or its slot.
const leastExcuse = 10 * time.Second

// occupy records that a handler has begun, and checks that at most so many run under one name. One whose
// process has died or has lost touch with the store does not count. The handler calls leave as it ends.
func (p *process) occupy(what string, most int, id string) (leave func()) {
	w := p.w
	if !p.awake() {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	mine := &run{p: p, what: what, id: id, began: w.now()}
	w.running = append(w.running, mine)
	var together []string
	for _, r := range w.running {
		if r.what != what || r.p.dead {
			continue
		}
		lost, _ := r.p.troubledSince(r.began - time.Minute) // Its claim is older than its start.
		if lost < leastExcuse {
			together = append(together, r.id+" on "+r.p.name)
		}
	}
	p.tell("begins %s", id)
	if len(together) > most && w.skew <= slightSkew {
		w.fail(id, "%s allows %d at once, but these run: %s", what, most, strings.Join(together, ", "))
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		p.tell("ends %s", id)
		w.running = slices.DeleteFunc(w.running, func(r *run) bool { return r == mine })
	}
}

// expect checks how often something has happened.
func (w *world) expect(subject, what string, got, want int) {
	if got != want {
		w.fail(subject, "%s: %d, but it should be %d", what, got, want)
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
