package dashboard_test

import (
	"html"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/store"
)

func TestPagesOnEveryStore(t *testing.T) {
	for name, values := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := openShop(t, values(t))
			for _, part := range []struct {
				name string
				test func(shop)
			}{
				{"workflows that end", shop.endedWorkflows},
				{"workflows under way", shop.runningWorkflows},
				{"a cancel", shop.cancelledWorkflow},
				{"a child", shop.childWorkflow},
				{"search", shop.search},
				{"long ids and errors", shop.longTexts},
				{"a commit's rows", shop.rowsOfACommit},
				{"resolving", shop.resolving},
				{"an event that is stored after its effect", shop.lateEvent},
				{"a held key", shop.heldKey},
				{"held workflows", shop.heldWorkflows},
				{"a cancel past the point of no return", shop.halfDoneWorkflows},
				{"a step in doubt", shop.stepInDoubt},
				{"a job's own outcome", shop.ownOutcome},
				{"the outbox", shop.outbox},
				{"a pause", shop.pausedWorkflow}, // It is last, since the app may be slow to notice the resume.
			} {
				t.Run(part.name, func(t *testing.T) {
					same := *s
					same.t = t
					part.test(same)
				})
			}
		})
	}
}

func workflowPage(key string) string { return "/job?id=orders/" + key + "/" + key }

func (s shop) endedWorkflows() {
	s.place("o-1", "decline")
	s.place("o-2", "succeed")
	s.awaits(workflowPage("o-1"), "Fulfil o-1 failed")
	s.awaits(workflowPage("o-2"), "Fulfil o-2 succeeded")
	s.says(workflowPage("o-1"), "card declined", "release Undo done", "bill Commit refused", "not:Cancel")
	s.says(workflowPage("o-2"), "release Undo not needed")
	s.says("/trace?id=o-1", "workflow started now failed", `Commit "bill" refused card declined`, `Undo "release" done`, "not:now done")
	s.awaits("/workflows?state=failed", "o-1 workflow")
	s.says("/workflows?state=failed", "card declined", "not:o-2")
	s.says("/jobs?state=done", "in orders/o-1 Fulfil failed")

	s.sweepsUntil("/quarantine", "was not taken")
	s.says(s.linkOn(s.says("/jobs?id=ribbon"), "gift"), "Signal gift quarantined", "a red ribbon", "Discard")
}

func (s shop) runningWorkflows() {
	s.place("o-3", "block")
	s.awaits(workflowPage("o-3"), "label Step begun")
	s.says(workflowPage("o-3"), "Fulfil o-3 running", "reserve Step done 7", "release Undo standing by", "undo its steps", "not:Run now")
	s.says("/trace?id=o-3", `Step "reserve" done`, `Step "label" begun`, "not:until")

	s.place("o-4", "ship")
	s.awaits(workflowPage("o-4"), "Fulfil o-4 waiting")
	s.says(workflowPage("o-4"), "transit Sleep waiting", "past its point of no return, so it cannot be cancelled", `gift "a red ribbon"`, "not:Run now", "not:Cancel")
	s.says(workflowPage("o-4"), "waited", "not:snoozed")
	s.says("/workflows", "o-4 workflow", "o-3 workflow", "not:o-1 workflow", "retrying 0", "succeeded failed cancelled")
}

func (s shop) cancelledWorkflow() {
	s.place("o-5", "sleep")
	s.awaits(workflowPage("o-5"), "Fulfil o-5 waiting")
	s.post("/discard", url.Values{"id": {"orders/o-5/o-5"}})
	s.says(workflowPage("o-5"), "Fulfil o-5 undoing it has been cancelled", "cool off Sleep abandoned", "release Undo due", "not:Cancel workflow")
	s.says("/trace?id=o-5", "now undoing", `Sleep "cool off" abandoned`, "not:until")
}

func (s shop) childWorkflow() {
	s.place("o-6", "pack")
	s.awaits(workflowPage("o-6"), "boxing Call waiting")
	child := s.linkOn(s.get(workflowPage("o-6")), "boxing")
	s.awaits(child, "Pack order.pack waiting")
	page := s.says(child, "Progress: boxes 3", `for the signal "shipped"`)
	s.says(s.linkOn(page, "orders/o-6/o-6"), "Fulfil o-6")
	s.says("/trace?id=o-6", `Call "boxing", for the child`, `Await "courier"`)
}

func (s shop) search() {
	s.deliver("Place", placed, "bad-1", order{ID: "o-7"})
	s.deliver("Place", placed, "bad-10", order{"o-8", "reject 140"})
	s.says("/jobs?id=+bad-1+", `commit "place" in orders/o-7`, "bad-10 stored event; only part of a word matches")
	s.says("/jobs?id=140", "bad-10 stored event", "not:only part")
	s.says("/jobs?id="+url.QueryEscape(`"note":"`), "bad-10 stored event", "not:only part")
	s.says("/trace?id=+bad-1%09", `commit "place" in orders/o-7`)
	s.says("/jobs?id=never-sent", "Found nothing", "No task mentions it", "the data of each task", "not:only the first")

	s.place("14", "sleep")
	s.deliver("Place", placed, "aisle", order{"o-9", "reject aisle 14"})
	s.awaits(workflowPage("14"), "Fulfil 14 waiting")
	text := textOf(s.settled("/jobs?id=14"))
	exact, word, part := strings.Index(text, "14 workflow"), strings.Index(text, "aisle stored event"), strings.Index(text, "bad-10 stored event")
	if exact < 0 || word < exact || part < word {
		s.t.Errorf("want the id, then the word, then its part:\n%s", text)
	}

	s.place("o-10", "remind "+strings.Repeat("x", 3000)+" Zanzibar")
	s.awaits("/quarantine", "no address")
	s.says("/jobs?id=zanzibar", "Remind quarantined", `{"id":"o-10"`)

	s.invoke("Place", `{"Data":{"event":{"specversion":"1.0","id":"escaped","source":"/test","type":"order.placed","data":{"id":"zo\u00eb\u002Bshop","note":"reject"}}}}`)
	s.awaits("/jobs?id="+url.QueryEscape("Zoë+shop"), "escaped stored event")
	s.says("/jobs?id="+url.QueryEscape("zoë+sho"), "escaped stored event; only part", `{"id":"zoë+shop"`)
}

func (s shop) longTexts() {
	long := strings.Repeat("x", 1200)
	s.deliver("Place", placed, long+"a", order{ID: "first"})
	s.deliver("Place", placed, long+"b", order{ID: "second"})
	s.says("/trace?id="+long+"a", "orders/first", "not:orders/second")

	s.deliver("Place", placed, long+"c", order{"third", "reject"})
	s.awaits("/jobs?id="+long+"c", "Trace this id") // though its task keeps the id clipped

	s.place("o-21", "reject the bank said:\n<b>no funds</b>\ntry later\ngoroutine 7 [running]:")
	s.awaits("/trace?id=placed-o-21", "the bank said: <b>no funds</b> try later")
	s.says("/trace?id=placed-o-21", "not:goroutine")

	s.place("o-11", "reject "+long[:300]+" in the north")
	s.place("o-12", "reject "+long[:300]+" in the south")
	s.awaits("/quarantine", "in the north")
	s.awaits("/quarantine", "in the south")
}

func (s shop) rowsOfACommit() {
	const id = "o'13+a#b%41&c"
	s.place(id, "")
	page := s.says("/trace?id=placed-"+url.QueryEscape(id), "Wrote order/"+id)
	s.says(s.linkOn(page, "order/"+id), `"id": "`+id+`"`)
	s.says(s.linkOn(page, "among the partition’s rows"), "order/"+id)
	partitions := s.settled(s.linkOn(s.settled("/rows"), "orders"))
	s.says(s.linkOn(partitions, id), "order/"+id)
}

func (s shop) resolving() {
	s.deliver("Pay", paying, "pay-1", order{ID: "order-4"})
	s.awaits("/quarantine", "timed out")
	s.says("/jobs?id=order-4", "Pay stranded")
	path := s.linkOn(s.settled("/quarantine"), "Resolve…")
	form := url.Values{"id": {strings.TrimPrefix(path, "/job?id=")}, "revision": {field(s.get(path), "revision")}, "happened": {"yes"}}
	submits := func(result string, phrases ...string) {
		s.t.Helper()
		form.Set("result", result)
		_, notice, _ := strings.Cut(s.post("/resolve", form), "?")
		page := s.says(path+"&"+notice, phrases...)
		if strings.Contains(page, `name="shown"`) {
			form.Set("shown", html.UnescapeString(field(page, "shown")))
		}
	}
	for range 2 { // to send it again is not to accept the zeros
		submits(`{"chargeId":"ch_4"}`, "leaves out cents", `"cents": 0`, "Pay pay-1 stranded")
	}
	submits(`{"chargeId":"","cents":0}`, "nothing but zeros", "Pay pay-1 stranded")
	submits(`{"chargeId":"ch_4","cents":1250}`, "until you confirm", `"cents": 1250`, "Pay pay-1 stranded")
	submits(`{"chargeId":"ch_4","cents":1250}`, "It is resolved: happened", "Pay pay-1 done")
}

// lateEvent leaves an effect as a process that dies does: stranded, with its event still Event Grid's to deliver again.
func (s shop) lateEvent() {
	paid := order{"o-23", "for Timbuktu"}
	s.deliver("Pay", paying, "pay-2", paid)
	db := s.app.Engine.DB
	for effect, err := range inspect.Tasks(s.t.Context(), s.app.Engine, inspect.Query{States: []layout.State{layout.Stranded}}) {
		must(s.t, err)
		if effect.EventID == "pay-2" {
			stored := db.Table.ParseRef(effect.Parent)
			_, err = db.Apply(s.t.Context(), stored.Partition, []store.Op{{Action: store.Delete, Key: stored.Key()}})
			must(s.t, err)
		}
	}
	s.says("/jobs?id=timbuktu", "No task mentions it")
	s.deliver("Pay", paying, "pay-2", paid)
	s.says("/jobs?id=timbuktu", "Pay stranded")
}

func (s shop) heldKey() {
	s.enqueue("m-1", "account-9")
	s.enqueue("m-2", "account-9")
	overview := s.says("/", "Held keys", "account-9")
	s.says(s.linkOn(overview, "Its first message"), "no such account")
	second := s.says("/job?id=m-2", "It waits behind", "not:Run now")
	s.says(s.linkOn(second, "an earlier message of its key"), "Post m-1 quarantined")
}

func (s shop) heldWorkflows() {
	s.place("o-14", "charge")
	s.awaits(workflowPage("o-14"), "once you resolve deposit")
	s.says(s.linkOn(s.settled(workflowPage("o-14")), "resolve deposit"), "Did it happen?")

	s.place("o-16", "misfit")
	s.awaits("/quarantine", "Cancel 1, and undo their steps")
	s.says(workflowPage("o-16"), "Go on without any step or signal")
	_, row, _ := strings.Cut(s.settled("/quarantine"), "deploy code that reads it")
	s.says(s.post("/discard", url.Values{"group": {field(row, "group")}, "asof": {field(row, "asof")}}), "workflows that undo their steps: 1")
	s.says("/jobs?group="+field(row, "group"), "No task with that cause")

	s.place("o-18", "jam")
	s.awaits("/quarantine", "the shelf is jammed")
	s.says(workflowPage("o-18"), "give up any that fails", "not:Cancel")
	_, row, _ = strings.Cut(s.settled("/quarantine"), "the shelf is jammed")
	row, _, _ = strings.Cut(row, "</tr>")
	if !strings.Contains(row, "Retry") || strings.Contains(row, "Cancel") {
		s.t.Errorf("a cancel would be refused, since an Undo is owed:\n%s", row)
	}
}

func (s shop) halfDoneWorkflows() {
	s.place("o-15", "lose")
	s.place("o-22", "lose")
	s.awaits("/quarantine", "Cancel 2, leave them half done, and undo nothing")
	s.says(workflowPage("o-15"), "Fulfil o-15 held", "Undo its steps, though it is past its point of no return", "Cancel it, leave it half done, and undo nothing")
	s.says(s.post("/discard", url.Values{"id": {"orders/o-15/o-15"}}), "1 cancelled. It is past its point of no return, so it is left half done and nothing is undone.")
	s.says(workflowPage("o-15"), "Fulfil o-15 cancelled", "it was left half done and nothing was undone", "release Undo abandoned")
	s.says("/trace?id=o-15", "left half done past its point of no return now cancelled")

	_, row, _ := strings.Cut(s.settled("/quarantine"), "lost in transit")
	s.says(s.post("/discard", url.Values{"group": {field(row, "group")}, "asof": {field(row, "asof")}}), "left half done, as their cancel undoes nothing: 1")
}

func (s shop) stepInDoubt() {
	s.place("o-24", "pay out")
	s.awaits("/quarantine", "the bank is silent")
	s.says(workflowPage("o-24"), "Wire o-24 held", "transfer Step in doubt", "Cancel it for good", "not:Retry", "not:Force")
	_, row, _ := strings.Cut(s.settled("/quarantine"), "the bank is silent")
	row, _, _ = strings.Cut(row, "</tr>")
	if strings.Contains(row, "Retry") || !strings.Contains(row, "Cancel") {
		s.t.Errorf("a retry would be refused, since the workflow has been undone:\n%s", row)
	}
	s.says(s.post("/replay", url.Values{"group": {field(row, "group")}, "asof": {field(row, "asof")}}), "1 refused", "no step can be tried again")
	s.says(s.post("/discard", url.Values{"id": {"orders/o-24/o-24"}}), "nothing will remind you of the one that may have happened")
}

func (s shop) ownOutcome() {
	s.place("o-17", "remind and finish as not done")
	s.awaits("/trace?id=placed-o-17", "run not done")
	trace := s.settled("/trace?id=placed-o-17")
	for _, page := range []string{trace, s.settled(s.linkOn(trace, "job"))} {
		if !strings.Contains(page, `class="badge plain">not done<`) {
			s.t.Errorf("the outcome has a colour:\n%s", page)
		}
	}
}

func (s shop) outbox() {
	db := s.app.Engine.DB
	for name, age := range map[string]time.Duration{"older": 2 * time.Hour, "newer": time.Hour} {
		w := layout.Wakeup{
			Lane: layout.OutboxLane.Name, ID: name, Table: "orders", Partition: name, Error: "the topic is down",
			Since: time.Now().Add(-age), Due: time.Now().Add(age),
		}
		_, err := db.Apply(s.t.Context(), db.Table.Home(w), []store.Op{w.Upsert()})
		must(s.t, err)
	}
	s.says("/outbox", "Last error orders/older 0 0 the topic is down orders/newer")
}

func (s shop) pausedWorkflow() {
	s.place("o-19", "ship")
	s.place("o-20", "block")
	s.awaits(workflowPage("o-19"), "Fulfil o-19 waiting")
	s.awaits(workflowPage("o-20"), "label Step begun")
	controls := s.app.Engine.Controls
	must(s.t, controls.Pause(s.t.Context(), "Fulfil"))
	s.says(workflowPage("o-19"), "Fulfil o-19 paused", "not until its function runs again")
	s.says("/trace?id=o-19", "now paused")
	s.says("/jobs?id=o-19", "in orders/o-19 Fulfil paused")
	s.says("/workflows?state=paused", "o-19 workflow", "not:o-20 workflow") // whose run is under way
	s.says("/workflows?state=running", "o-20 workflow", "not:o-19")
	must(s.t, controls.Resume(s.t.Context(), "Fulfil"))
	s.says(workflowPage("o-19"), "Fulfil o-19 waiting", "not:not until")
}
