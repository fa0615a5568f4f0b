package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// takeThenWait returns a workflow that notes up to so many signals, each within ten minutes, and then waits ten more.
func takeThenWait(most int) func(*desk, context.Context, flowJob) (string, error) {
	return func(d *desk, ctx context.Context, _ flowJob) (string, error) {
		for i := range most {
			text, err := ping.Await(ctx, fmt.Sprint("await ", i), 10*time.Minute)
			if errors.Is(err, onceward.ErrTimedOut) {
				break
			}
			if err == nil {
				err = d.note(ctx, text)
			}
			if err != nil {
				return "", err
			}
		}
		return "", onceward.Sleep(ctx, "wind up", 10*time.Minute)
	}
}

// listed returns the data of the signals that wait for a person, and their ids.
func (d *desk) listed() (data string, ids []string) {
	d.Helper()
	var texts []string
	for _, entry := range d.p.jobs(layout.Quarantined) {
		held, err := d.p.in.Engine.Tasks.Get(d.Context(), entry.Ref)
		d.must(err)
		payload, err := d.p.in.Engine.Tasks.Payload(d.Context(), held)
		d.must(err)
		signal, err := layout.DecodeSignal(payload)
		d.must(err)
		texts = append(texts, strings.Trim(string(signal.Data), `"`))
		ids = append(ids, held.Ref.String())
	}
	slices.Sort(texts)
	return strings.Join(texts, " "), ids
}

func (d *desk) wantListed(what, data string) {
	d.Helper()
	listed, _ := d.listed()
	want(d.rig, what, listed, data)
	want(d.rig, what+": signals left in a mailbox", len(d.keys("!ow:r:s:")), 0)
}

func TestSignalThatNothingTakesIsListedForAPerson(t *testing.T) {
	later := onceward.At(time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC))
	byPerson := func(d *desk) { d.operate(operator.Action{Cancel: true}, "counters/a/k") }
	wait := func(d *desk) { d.p.pass(time.Hour, 5*time.Minute) }
	for name, story := range map[string]func(d *desk, send func()){
		"the workflow ends":          func(d *desk, send func()) { d.begin(); send() },
		"it is cancelled":            func(d *desk, send func()) { d.begin(); send(); d.cancel() },
		"it is cancelled unbegun":    func(d *desk, send func()) { d.begin(later); send(); d.cancel() },
		"a person cancels it so":     func(d *desk, send func()) { d.begin(later); send(); byPerson(d) },
		"it has ended":               func(d *desk, send func()) { d.begin(); wait(d); send() },
		"it is never started":        func(d *desk, send func()) { send(); d.p.pass(36*day, 6*day) },
		"its series is cancelled":    func(d *desk, send func()) { d.begin(hourly); send(); d.cancel() },
		"a person cancels a series":  func(d *desk, send func()) { d.begin(hourly); send(); byPerson(d) },
		"its debounce has no burst":  func(d *desk, send func()) { d.begin(onceward.Debounce(time.Minute, time.Hour)); send() },
		"its key is used again soon": func(d *desk, send func()) { d.begin(later); send(); d.cancel(); d.begin(onceward.ReuseKey()) },
	} {
		for _, from := range []string{"a", "elsewhere"} {
			bubble(t, func(r *rig) {
				d := r.desk(takeThenWait(0))
				story(d, func() {
					d.ping(from, "one", "two")
					d.p.settle()
				})
				wait(d)
				d.wantListed(name+", sent from "+from, "one two")
			})
		}
	}
}

func TestListedSignalIsSentAgainOrDiscardedByAPerson(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(takeThenWait(1))
		d.begin()
		d.ping("a", "first", "second")
		d.p.pass(time.Hour, 5*time.Minute)
		_, ids := d.listed()
		d.operate(operator.Action{}, ids...)
		d.p.settle()
		d.wantListed("after a retry with no workflow to take it", "second")

		d.begin(onceward.ReuseKey())
		d.p.settle()
		want(r, "taken unasked", d.notes(), "first")
		d.operate(operator.Action{}, ids...)
		d.p.settle()
		d.ping("a", "third")
		d.p.pass(time.Hour, 5*time.Minute)
		want(r, "taken", d.notes(), "first second")

		_, ids = d.listed()
		want(r, "verdict", d.operate(operator.Action{Cancel: true}, ids...), "cancelled")
		d.p.pass(80*day, 10*day)
		want(r, "rows left", fmt.Sprint(r.keys("!ow:")), "[]")
	})
}

func TestSignalReachesTheWorkflowThatItsCommitStarts(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(takeThenWait(2))
		for _, run := range []string{"1", "2"} {
			d.commitIn(deskHome, func(tx *onceward.Tx) error {
				ping.Send(tx, deskHome, "k", "before"+run)
				flow.Start(tx, "k", input{Key: "a"}, onceward.ReuseKey())
				ping.Send(tx, deskHome, "k", "after"+run)
				return nil
			})
			d.p.pass(time.Hour, 5*time.Minute)
		}
		want(r, "taken", d.notes(), "before1 after1 before2 after2")
	})
}

func TestSignalsOfASeriesGoToItsCurrentRunAndThenTheNext(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(takeThenWait(2))
		d.begin(hourly)
		d.ping("a", "early")
		d.p.pass(65*time.Minute, time.Minute)
		d.ping("a", "during", "spare")
		d.p.pass(30*time.Minute, time.Minute)
		want(r, "taken by the first run", d.notes(), "early during")
		d.ping("elsewhere", "between")
		d.p.pass(time.Hour, time.Minute)
		want(r, "taken by both", d.notes(), "early during spare between")
		d.wantListed("listed", "")
	})
}

func TestSignalsOfOnePartitionKeepTheirOrderWhateverFails(t *testing.T) {
	var sent []string
	for i := range 30 { // more than one run carries
		sent = append(sent, strconv.Itoa(i))
	}
	for name, strike := range map[string]func(*process) fault{
		"fails":       func(*process) fault { return failBefore },
		"reply lost":  func(*process) fault { return loseReply },
		"dies before": func(p *process) fault { return p.dieBefore },
		"dies after":  func(p *process) fault { return p.dieAfter },
	} {
		for at, match := range map[string]func(request) bool{
			"a delivery": func(q request) bool { return q.partition.Key == "a" && isCommit(q) },
			"the end of a run": func(q request) bool {
				return q.partition.Key == "elsewhere" && len(q.ops) > 1 && !isCommit(q) && q.setsJob(layout.Done)
			},
		} {
			bubble(t, func(r *rig) {
				d := r.desk(takeThenWait(len(sent)))
				d.begin()
				d.p.settle()
				sender, struck := d.p, false
				sender.once(match, func(q request, do func() error) error {
					struck = true
					time.Sleep(time.Millisecond) // until the sender's delivery has been acknowledged
					return strike(sender)(q, do)
				})
				d.ping("elsewhere", sent[:2]...)
				time.Sleep(time.Second)
				d.p = r.start()
				d.ping("elsewhere", sent[2:29]...)
				d.ping("elsewhere", sent[29])
				d.p.pass(20*time.Minute, 30*time.Second)
				want(r, at+" "+name, fmt.Sprint(struck, " ", d.notes()), "true "+strings.Join(sent, " "))
				d.wantListed("listed", "")
			})
		}
	}
}

func TestEndOfAWorkflowLosesNoSignalWhateverBefallsItsWrite(t *testing.T) {
	for name, strike := range map[string]func(*desk, *process) fault{
		"reply lost":  func(*desk, *process) fault { return loseReply },
		"retried":     func(*desk, *process) fault { return sdkRetry },
		"dies before": func(_ *desk, p *process) fault { return p.dieBefore },
		"dies after":  func(_ *desk, p *process) fault { return p.dieAfter },
	} {
		bubble(t, func(r *rig) {
			d := r.desk(takeThenWait(0))
			d.begin()
			d.ping("a", "left")
			d.p.once(func(q request) bool { return q.setsJob(layout.Done) }, strike(d, d.p))
			d.p.pass(11*time.Minute, time.Minute)
			d.p = r.start()
			d.p.pass(20*time.Minute, time.Minute)
			d.wantListed(name, "left")
		})
	}
}
