package invocation

import "context"

// counterKey finds the count for one invocation, and not for another that has its context from the first.
type counterKey struct{ inv *Invocation }

// Counting returns a context in which Attempt asks count. It is for code
// that runs under a claim or a journal, which count better than the work's source.
func (inv *Invocation) Counting(ctx context.Context, count func() int) context.Context {
	return context.WithValue(ctx, counterKey{inv}, count)
}

// Attempt returns which attempt at its work a handler is on, counted from 1, or 0 outside
// a handler. If nothing counts them all, known is false, and there may have been more.
func Attempt(ctx context.Context) (n int, known bool) {
	s, err := Of(ctx)
	if err != nil {
		return 0, false
	}
	count, counted := ctx.Value(counterKey{s.inv}).(func() int)
	switch {
	case counted:
		return count(), true
	case s.inv.job != nil:
		return s.inv.job.Attempts, true
	}
	return max(s.inv.call.Attempt.N, 1), s.inv.call.Attempt.Known
}
