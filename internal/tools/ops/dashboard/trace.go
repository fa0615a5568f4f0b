package dashboard

import (
	"context"
	"strings"

	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/trace"
)

// maxTraces is how many ids' traces are remembered, since a trace scans the store.
const maxTraces = 32

type traceView struct {
	ID    string
	Trace *trace.Trace // nil until a scan has found something, or one that began after the question has ended
	Read  int          // rows so far, during that scan

	Invocations []invocation // those that dev has seen for an id which has left nothing in the store
}

// Found reports whether anything is known of the id.
func (t traceView) Found() bool { return t.Trace != nil && t.Trace.Found || len(t.Invocations) > 0 }

func tracePage(v *visit) (traceView, error) {
	id := v.query.Get("id")
	if strings.TrimSpace(id) == "" {
		return traceView{}, nil
	}
	v.insist() // a trace says where things are now
	return v.trace(id)
}

func (v *visit) trace(id string) (traceView, error) {
	m := v.dashboard.traces.of(id, maxTraces)
	read := func(ctx context.Context, work *meter) (t *trace.Trace, err error) {
		err = v.dashboard.operate(ctx, func(o *operator.Operator) (err error) {
			t, err = trace.Follow(ctx, o.Engine, id, func(string, int) { work.add(1) })
			return err
		})
		return t, err
	}
	t, err := m.get(v, read)
	view := traceView{ID: id, Trace: t}
	if err != nil || view.Found() {
		return view, err
	}
	if !v.Counting {
		view.Invocations = v.invocationsOf(strings.TrimSpace(id))
		return view, nil
	}
	view.Trace = nil
	_, work := m.poll(v, read)
	if work != nil {
		view.Read = int(work.rows.Load())
	}
	return view, nil
}
