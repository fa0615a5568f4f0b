package workflow

import "context"

type rehearsalKey struct{}

// Rehearsing returns a context in which Run only replays the journal. It takes no step and
// writes nothing, and returns the error with which a real run would be held or fail before it could.
func Rehearsing(ctx context.Context) context.Context {
	return context.WithValue(ctx, rehearsalKey{}, true)
}

func isRehearsal(ctx context.Context) bool { return ctx.Value(rehearsalKey{}) != nil }
