package engine_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store"
)

// putEarlySignals stores signals for a key that has no job, as they were stored
// before a signal's row held its name and version: as receipts, counted in a row with no kind.
func (d *desk) putEarlySignals(name string, data ...string) {
	d.Helper()
	key := layout.Task{Ref: layout.TaskRef{Partition: layout.UserPartition(string(counters), "a"), ID: "k"}, State: layout.Cancelled, Updated: time.Now()}
	key.Workflow.Signals = len(data)
	rows := []store.Op{{Action: store.Insert, Key: key.Ref.Key(), Columns: key.Columns()}}
	for i, text := range data {
		rows = append(rows, store.Op{
			Action: store.Insert, Key: fmt.Sprintf("!ow:r:s:%s:%s:%012d", layout.Hash("k", ""), layout.Hash(name), i+1),
			Columns: layout.Encode(&layout.Receipt{At: time.Now(), Job: key.Ref.String(), Result: []byte(text)}),
		})
	}
	_, err := d.store.Apply(d.Context(), key.Ref.Partition, rows)
	d.must(err)
}

func TestSignalThatWasStoredWithoutItsNameIsTakenOrListed(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(func(_ *desk, ctx context.Context, job flowJob) (string, error) {
			if job.Data.Do == "" { // outlive a receipt, as another job
				err := onceward.Sleep(ctx, "wait", 40*day)
				if err != nil {
					return "", err
				}
				return "", job.Restart(input{Key: "a", Do: "take"})
			}
			err := onceward.Sleep(ctx, "wait", 80*day)
			if err != nil {
				return "", err
			}
			paid, err := onceward.Signal[paidInCents]("paid").Await(ctx, "payment", time.Hour)
			return fmt.Sprint(paid.Amount), err
		})
		d.putEarlySignals("paid", `{"Amount":1}`, `{"Amount":2}`)
		d.begin()
		d.p.pass(125*day, 5*day)
		d.p.recover()
		want(r, "taken", d.result(), "1")
		d.wantListed("left", `{"Amount":2}`)

		d.commitIn(deskHome, func(tx *onceward.Tx) error {
			flow.Start(tx, "k", input{Key: "a", Do: "take"}, onceward.ReuseKey())
			return nil
		})
		_, ids := d.listed()
		d.operate(operator.Action{}, ids...)
		d.p.pass(85*day, 5*day)
		want(r, "taken once a person has sent it again", d.result(), "2")
	})
}

func TestSignalOnItsWayWithItsDataInBase64IsRead(t *testing.T) {
	signal, err := layout.DecodeSignal([]byte(`{"table":"counters","partition":"a","key":"k","name":"ping","data":"InRlYSI="}`))
	got := fmt.Sprint(signal.Recipient, " ", signal.Name, " ", signal.Data, " ", err)
	if got != `{counters a k} ping "tea" <nil>` {
		t.Errorf("got %s", got)
	}
}
