package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward"
)

// provider is a service outside the app, such as a bank. It remembers every call that had an effect.
type provider struct {
	w      *world
	byID   tally // effects, by the id of the work
	byKey  tally // effects, by the key that came with the call
	keys   tally // how many different keys have had an effect, by the id of the work
	doubts tally // calls whose caller was not told what happened, by key
}

// reply is how the provider deals with one call.
type reply string

const (
	refuses   reply = "refuses"    // nothing happens, and the caller knows it
	drops     reply = "drops"      // nothing happens, and the caller cannot tell
	goesQuiet reply = "goes quiet" // it happens, and the caller cannot tell
	dawdles   reply = "dawdles"    // it happens, after some seconds
)

// planReplies returns how the provider deals with the first calls for a piece of work. Later ones succeed.
func planReplies(d dice) (replies []reply) {
	for len(replies) < 2 && d.chance(0.3) {
		replies = append(replies, pick(d, refuses, refuses, drops, goesQuiet, dawdles, dawdles))
	}
	return replies
}

var errNoReply = errors.New("the provider did not reply")

// call has the provider carry something out. It returns the key, as its result.
func (p *process) call(ctx context.Context, id, key string, replies []reply) (string, error) {
	w, to := p.w, p.w.provider
	if !p.awake() {
		return "", errDead
	}
	if ctx.Err() != nil {
		return "", onceward.NotHappened(ctx.Err())
	}
	how := next(w, "call "+id, replies)
	p.tell("calls the provider for %s with the key %s %s", id, key, how)
	if how == refuses {
		return "", onceward.NotHappened(errors.New("the provider refused the connection"))
	}
	if how != drops {
		to.byID.add(id)
		if to.byKey.add(key) == 1 {
			to.keys.add(id)
		}
	}
	p.risk(w.luck.roll("call " + id))
	takes := w.latency
	if how == dawdles {
		takes = 8 * time.Second
	}
	err := sleep(ctx, takes)
	if !p.awake() || err != nil || how == drops || how == goesQuiet {
		to.doubts.add(key)
		return "", errNoReply
	}
	return key, nil
}
