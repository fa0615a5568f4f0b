package invocation

import (
	"context"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/work"
)

// Tail runs the best-effort steps that follow a write. The zero value is inert.
type Tail struct {
	// ctx is nil if the write changed nothing.
	ctx context.Context
}

// TailOf returns the tail of a write, which is inert unless it changed something.
func TailOf(ctx context.Context, changed bool) Tail {
	if !changed {
		return Tail{}
	}
	return Tail{ctx}
}

// Changed reports whether the write changed anything.
func (t Tail) Changed() bool { return t.ctx != nil }

// Do runs a step, logs its failure, and reports whether it ran and succeeded.
func (t Tail) Do(name, cost string, step func(context.Context) error) bool {
	if t.ctx == nil {
		return false
	}
	ctx := t.ctx
	end := func(error) {}
	s, _ := Of(ctx)
	if s != nil {
		ctx, end = s.inv.Start(ctx, work.Span{Kind: work.SpanTail, Name: name})
	}
	err := work.Recovered(func() error {
		if s != nil {
			err := s.Act(ctx)
			if err != nil {
				return err
			}
		}
		return step(ctx)
	})
	end(err)
	if err == nil {
		return true
	}
	Logger(ctx).Error(work.LogTailFailed, zap.String("step", name), zap.String("cost", cost), zap.Error(err))
	if s != nil {
		s.inv.count(ctx, work.MetricTailFailure, name)
	}
	return false
}

// Detach runs a step beside the handler. The invocation waits for it before replying.
func (t Tail) Detach(name, cost string, step func(context.Context) error) {
	if t.ctx == nil {
		return
	}
	s, err := Of(t.ctx)
	if err != nil {
		t.Do(name, cost, step) // There is no reply to drain it before.
		return
	}
	s.inv.detached.Go(func() { t.Do(name, cost, step) })
}
