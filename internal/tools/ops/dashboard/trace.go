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
	Trace *trace.Trace // nil until the first scan has ended
	Read  int          // rows so far, during that scan
}

func tracePage(v *visit) (page traceView, err error) {
	if page.ID = v.query.Get("id"); strings.TrimSpace(page.ID) == "" {
		return traceView{}, nil
	}
	m := v.dashboard.traces.of(page.ID, maxTraces)
	read := func(ctx context.Context, work *meter) (t *trace.Trace, err error) {
		err = v.dashboard.operate(ctx, func(o *operator.Operator) (err error) {
			t, err = trace.Follow(ctx, o.Engine, page.ID, func(string, int) { work.add(1) })
			return err
		})
		return t, err
	}
	if page.Trace, err = m.get(v, read); page.Trace == nil && err == nil {
		if _, work := m.poll(v, read); work != nil {
			page.Read = int(work.rows.Load())
		}
	}
	return page, err
}
